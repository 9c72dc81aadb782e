package entity_test

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomSteps favours the values at which the encoding changes: the next number, no
// change, and differences that overflow.
func randomSteps(seed uint64) (steps []entity.Step) {
	r := rand.New(rand.NewPCG(seed, 0))
	near := func(n int64) int64 {
		return oneOf(r, n+1, n+1, n, n-1, n+64, n^math.MinInt64, 0, math.MaxInt64, math.MinInt64, int64(r.Uint64()))
	}
	name := func() string {
		return oneOf(r, "a", "b", "\x01é\U0001F4E6", strings.Repeat("n", statemachine.MaxName))
	}
	var version, seq, at int64
	for range r.IntN(12) {
		version = near(version)
		s := entity.Step{Seq: sequence.None, Version: version, ByDeadline: r.IntN(4) == 0,
			Outcome: oneOf(r, entity.Applied, entity.Ignored, entity.Rejected, entity.Pruned)}
		if r.IntN(4) > 0 {
			seq = near(seq) & math.MaxInt64
			s.Seq, s.Fingerprint = sequence.Number(seq), near(0)
			s.LeftFree, s.ByDeadline = s.ByDeadline, false
		}
		if s.Outcome != entity.Pruned {
			at = near(at)
			s.At, s.Type, s.From, s.To = at, name(), name(), name()
		}
		steps = append(steps, s)
	}
	return steps
}

func TestStepsRoundTrip(t *testing.T) {
	for seed := range uint64(5000) {
		want := randomSteps(seed)
		packed := entity.Pack(want)
		if got := slices.Collect(packed.All()); packed.Check() != nil || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %v\n got %+v\nwant %+v", seed, packed.Check(), got, want)
		}
	}
}

// Stores hold these bytes, so a change that still makes the round trip would lose history.
func TestStepsKeepTheirFormat(t *testing.T) {
	steps := []entity.Step{
		{Seq: 1, Fingerprint: 7, Version: 1, Outcome: entity.Applied, At: 2, Type: "t", From: "a", To: "b"},
		{Seq: 5, Fingerprint: -1, Version: 3, Outcome: entity.Rejected, LeftFree: true, At: 1, Type: "t", From: "b", To: "b"},
		{Seq: sequence.None, Version: 4, Outcome: entity.Applied, At: 1 + math.MinInt64, Type: "u", From: "b", To: "a"},
		{Seq: 6, Fingerprint: 8, Version: 5, Outcome: entity.Pruned},
	}
	want := strings.ReplaceAll(""+
		"10 0000000000000007 05 6100 7400 6200"+
		"4e 05 09 ffffffffffffffff 02 00 00"+
		"20 008000000000000001 7500 6100"+
		"03 0000000000000008", " ", "")
	if got := hex.EncodeToString([]byte(entity.Pack(steps))); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestStepsThatAreCutShortYieldOnlyWholeOnes(t *testing.T) {
	for seed := range uint64(100) {
		steps := randomSteps(seed)
		packed := entity.Pack(steps)
		for n := range len(packed) {
			got := slices.Collect(packed[:n].All())
			if !slices.Equal(got, steps[:len(got)]) {
				t.Fatalf("seed %d, %d bytes: got %+v of %+v", seed, n, got, steps)
			}
			if whole := len(entity.Pack(got)) == n; whole != (packed[:n].Check() == nil) {
				t.Fatalf("seed %d, %d bytes: whole is %v, and Check returns %v", seed, n, whole, packed[:n].Check())
			}
		}
	}
}

func TestDamagedStepsEnd(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for seed := range uint64(5000) {
		damaged := append([]byte(entity.Pack(randomSteps(seed))), 0)
		for range 1 + r.IntN(3) {
			damaged[r.IntN(len(damaged))] = oneOf(r, 0, 0x80, 0xff, byte(r.Uint32()))
		}
		readAnyBytes(t, damaged)
	}
}

func FuzzSteps(f *testing.F) {
	for seed := range uint64(10) {
		f.Add([]byte(entity.Pack(randomSteps(seed))))
	}
	f.Fuzz(readAnyBytes)
}

// readAnyBytes requires that reading ends, and that what was read can be written and read again.
func readAnyBytes(t *testing.T, b []byte) {
	var steps []entity.Step
	for s := range entity.Steps(b).All() {
		if steps = append(steps, s); len(steps) > len(b) {
			t.Fatalf("%x yields more steps than it has bytes", b)
		}
	}
	if len(steps) == 0 && len(b) > 0 && entity.Steps(b).Check() == nil {
		t.Fatalf("%x yields nothing, yet passes Check", b)
	}
	// Only damage gives an event no number, which writing takes for a direct transition.
	steps = slices.DeleteFunc(steps, func(s entity.Step) bool { return s.Seq == sequence.None && s.Fingerprint != 0 })
	if again := slices.Collect(entity.Pack(steps).All()); !slices.Equal(again, steps) {
		t.Fatalf("%x:\n got %+v\nwant %+v", b, again, steps)
	}
}
