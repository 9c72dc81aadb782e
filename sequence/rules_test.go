package sequence_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/inorder/inorder/sequence"
)

func ExampleRules_Classify() {
	rules := sequence.Rules{Mode: sequence.Dense, First: 1}
	at := sequence.Position{Last: 4, High: 7, Floor: sequence.None} // 4 is consumed and 7 is parked
	for _, n := range []sequence.Number{5, 6, 8, 9} {
		fmt.Println(n, rules.Classify(at, n, sequence.Prior{}))
	}
	fmt.Println(4, rules.Classify(at, 4, sequence.Prior{Taken: true}))
	// Output:
	// 5 next
	// 6 early
	// 8 early
	// 9 gap
	// 4 conflict
}

func TestTheFirstRuleThatFitsDecides(t *testing.T) {
	at := sequence.Position{Last: 10, High: 10, Floor: 5}
	for _, c := range []struct {
		mode  sequence.Mode
		n     sequence.Number
		prior sequence.Prior
		want  sequence.Verdict
	}{
		{sequence.Dense, 7, sequence.Prior{Same: true, Taken: true, Skipped: true}, sequence.Duplicate},
		{sequence.Dense, 5, sequence.Prior{Taken: true}, sequence.Duplicate},
		{sequence.Dense, 4, sequence.Prior{Skipped: true}, sequence.Stale},
		{sequence.Dense, 12, sequence.Prior{Taken: true}, sequence.Conflict},
		{sequence.Dense, math.MaxInt64, sequence.Prior{}, sequence.Gap},
		{sequence.Increasing, 5, sequence.Prior{}, sequence.Duplicate},
		{sequence.Increasing, 9, sequence.Prior{Taken: true, Twin: true}, sequence.Stale},
		{sequence.Increasing, 10, sequence.Prior{Taken: true, Twin: true}, sequence.Conflict},
		{sequence.Increasing, 10, sequence.Prior{Taken: true}, sequence.Next},
		{sequence.Increasing, 99, sequence.Prior{}, sequence.Next},
		{sequence.Arrival, sequence.None, sequence.Prior{}, sequence.Next},
		{sequence.Arrival, sequence.None, sequence.Prior{Same: true}, sequence.Duplicate},
	} {
		if got := (sequence.Rules{Mode: c.mode, First: 1}).Classify(at, c.n, c.prior); got != c.want {
			t.Errorf("%s %d %+v: got %v, want %v", c.mode, c.n, c.prior, got, c.want)
		}
	}
}

func TestAnyShuffleIsConsumedInOrder(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		rules := sequence.Rules{Mode: sequence.Dense, First: []sequence.Number{0, 1, math.MaxInt64 - 19}[seed%3]}
		at, parked, consumed := sequence.Start(), map[sequence.Number]bool{}, sequence.Number(0)
		for _, i := range rng.Perm(20) {
			parked[rules.First+sequence.Number(i)] = true
			for progress := true; progress; {
				progress = false
				for n := range parked {
					if rules.Classify(at, n, sequence.Prior{}) != sequence.Next {
						continue
					}
					if n != rules.First+consumed {
						t.Fatalf("seed %d: %d was next after %d events", seed, n, consumed)
					}
					delete(parked, n)
					at, consumed, progress = rules.Consume(at, n), consumed+1, true
				}
			}
		}
		if consumed != 20 {
			t.Fatalf("seed %d: %d were consumed", seed, consumed)
		}
	}
}
