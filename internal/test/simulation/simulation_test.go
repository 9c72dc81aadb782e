package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/inorder/inorder/internal/test/testenv"

	"github.com/inorder/inorder/internal/store"
)

// enoughSeeds reach every feature.
const enoughSeeds = 170

func usualSeeds() uint64 {
	switch {
	case testenv.Race():
		return 10
	case !testenv.Thorough():
		return 20
	}
	return enoughSeeds
}

var (
	seeds = flag.Uint64("seeds", usualSeeds(), "how many seeds to simulate")
	first = flag.Uint64("first", 1, "the first seed")
	flows = flag.Bool("workflows", false, "pass over the seeds that have no sources, deferring, choices, data or deadlines")
	names = flag.Bool("renames", false, "pass over the seeds that rename nothing")
	story = flag.Bool("story", false, "print what happens in a seed that fails")
)

// runner returns a function that runs seeds, one at a time. That also checks that
// no goroutine outlives Run: the bubble would not end.
func runner[World, Flaw any](t *testing.T, run func(*database, uint64, Flaw, bool) *World) func(seed uint64, planted Flaw, telling bool) *World {
	db := openDatabase()
	t.Cleanup(func() { check(db.Close()) })
	return func(seed uint64, planted Flaw, telling bool) (w *World) {
		synctest.Test(t, func(*testing.T) {
			defer func() {
				if w == nil {
					fmt.Printf("seed %d did not end\n", seed)
				}
			}()
			w = run(db, seed, planted, telling)
		})
		return w
	}
}

// runSeeds shares n seeds among the processors, and returns what they reached. run gives a seed's
// world and its settings.
func runSeeds(t *testing.T, n uint64, run func(db *database, seed uint64) (*world, any)) (seen map[string]bool) {
	var taken, failed atomic.Uint64
	var mu sync.Mutex
	seen = map[string]bool{}
	t.Run("workers", func(t *testing.T) {
		for i := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				next := runner(t, func(db *database, seed uint64, _ bug, _ bool) *world {
					w, settings := run(db, seed)
					if w.failure != "" {
						failed.Add(1)
						t.Errorf("seed %d (%s, %+v): %s\n%s", seed, w.mode, settings, w.failure, strings.Join(w.story, "\n"))
					}
					return w
				})
				for i := taken.Add(1); i <= n && failed.Load() < 20; i = taken.Add(1) {
					w := next(*first+i-1, noBug, *story)
					mu.Lock()
					maps.Copy(seen, w.seen)
					mu.Unlock()
				}
			})
		}
	})
	return seen
}

func TestSimulation(t *testing.T) {
	seen := runSeeds(t, *seeds, func(db *database, seed uint64) (*world, any) {
		if *flows && !isWorkflow(seed) || *names && !hasRenames(seed) {
			return new(world), nil
		}
		w := simulate(db, seed, noBug, *story)
		return w, w.settings
	})
	for _, what := range mustReach() {
		if *seeds >= enoughSeeds && !*flows && !*names && !t.Failed() && !seen[what] {
			t.Errorf("no seed reached %q", what)
		}
	}
}

// mustReach is what enough seeds have to get to, for their silence to mean anything.
func mustReach() []string {
	all := []string{
		"a raced commit", "a spill", "a backfill", "a pure handler ahead of the commits", "a return below the floor",
		"a gap skipped by its timeout", "a gap skipped on request", "a pruned step",
		"an import ahead", "a standing by commit", "a standing by transition", "an overtaker keeps its number",
		"a transition from outside", "a handler moves itself", "a handler moves its neighbour",
		"a rewound group", "a restore", "a deploy", "a crowd", "a second generation of buckets",
		"sources apart from the row", "a throng", "a deferred event is passed", "a deferred event skipped by its timeout",
		"a choice, pure: true", "a choice, pure: false", "large data",
		"an expiry", "a rejected deadline", "a delayed deadline", "a deadline is deployed", "a deadline is changed", "a deadline is removed",
		"a deadline under two names",
	}
	each := func(format string, words ...string) {
		for _, word := range words {
			all = append(all, fmt.Sprintf(format, word))
		}
	}
	for _, mode := range []string{"dense", "increasing", "arrival"} {
		each("%s in "+mode, "applied", "ignored", "illegal_transition", "handler", "exec_one", "skipped", "a rewind", "blocks", "a repeat under a new name")
		if mode != "arrival" {
			each("%s in "+mode, "conflict", "stale", "a reset")
		}
	}
	each("compensation for %s", "illegal_transition", "handler", "exec_one", "skipped", "conflict", "stale")
	each("waits: %s", "ready", "gap", "gap_timeout", "retry", "hold", "unknown_event", "illegal_transition", "below_first", "queued", "deferred")
	each("ends waiting: %s", "lookup", "gap_timeout", "retry", "hold", "illegal_transition", "queued", "deferred_timeout")
	for r := store.Unknown; r <= store.Missed; r++ {
		all = append(all, fmt.Sprint("result ", r))
	}
	return all
}

func TestSeedRepeatsItsRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	one, other := runner(t, simulate), runner(t, simulate)
	traces := map[uint64]bool{}
	for _, seed := range []uint64{1, 2, 3, 4, 5, 25, 50}[:min(7, usualSeeds()/3)] {
		runtime.GOMAXPROCS(1)
		a := one(seed, noBug, true)
		runtime.GOMAXPROCS(4)
		other(seed+1000, noBug, false) // what ran before must not matter
		b := other(seed, noBug, true)
		if a.trace != b.trace || !slices.Equal(a.story, b.story) || traces[a.trace] {
			t.Errorf("seed %d: the traces are %x and %x", seed, a.trace, b.trace)
		}
		traces[a.trace] = true
		t.Logf("seed %d: %x", seed, a.trace)
	}
}

func TestCheckersCatchPlantedBugs(t *testing.T) {
	for _, planted := range []struct {
		name    string
		bug     bug
		symptom string
	}{
		{"no version check", noVersionCheck, "effects:"},
		{"offsets committed on delivery", earlyOffsets, "lost:"},
		{"parking race", forgottenParking, "forgotten:"},
		{"staged statements dropped", droppedEffects, "effects:"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			if t.Parallel(); !testenv.Thorough() && planted.bug == forgottenParking {
				t.Skip("it takes many seeds: set INORDER_TEST_THOROUGH=1")
			}
			run := runner(t, simulate)
			for seed := range uint64(enoughSeeds) {
				if !isWorkflow(seed+1) && strings.HasPrefix(run(seed+1, planted.bug, false).failure, planted.symptom) {
					t.Logf("caught by seed %d", seed+1)
					return
				}
			}
			t.Errorf("no seed reported %q", planted.symptom)
		})
	}
}
