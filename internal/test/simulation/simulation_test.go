package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/inorder/inorder/internal/store"
)

var (
	seeds = flag.Uint64("seeds", 200, "how many seeds to simulate")
	first = flag.Uint64("first", 1, "the first seed")
)

// run also checks that no goroutine outlives Run: the bubble would not end.
func run(t *testing.T, seed uint64, planted bug) (w *world) {
	defer func() {
		if w == nil {
			t.Logf("seed %d did not end", seed)
		}
	}()
	synctest.Test(t, func(*testing.T) { w = simulate(seed, planted) })
	return w
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	seen, failed := map[string]bool{}, 0
	for seed := *first; seed < *first+*seeds && failed < 5; seed++ {
		w := run(t, seed, noBug)
		maps.Copy(seen, w.seen)
		if len(w.failures) > 0 {
			failed++
			t.Errorf("seed %d (%s):\n%s", seed, w.mode, strings.Join(w.failures, "\n"))
		}
	}
	want := []string{"a raced commit"}
	for r := store.Unknown; r <= store.Missed; r++ {
		want = append(want, fmt.Sprint("result ", r))
	}
	for _, what := range want {
		if *seeds >= 100 && !seen[what] {
			t.Errorf("no seed reached %s", what)
		}
	}
}

func TestCheckersCatchPlantedBugs(t *testing.T) {
	t.Parallel()
	for _, planted := range []struct {
		name    string
		bug     bug
		symptom string
	}{
		{"no version check", noVersionCheck, "effects of"},
		{"offsets committed on delivery", earlyOffsets, "lost:"},
		{"parking race", forgottenParking, "stuck:"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			for seed := range uint64(300) {
				failures := run(t, seed, planted.bug).failures
				if slices.ContainsFunc(failures, func(f string) bool { return strings.HasPrefix(f, planted.symptom) }) {
					t.Logf("caught by seed %d", seed)
					return
				}
			}
			t.Errorf("no seed reported %q", planted.symptom)
		})
	}
}
