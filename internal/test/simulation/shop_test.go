package simulation

import (
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/inorder/inorder/internal/test/testenv"
)

// enoughShops reach all but the rare features. They are a share of -seeds, since each lasts for days.
const enoughShops = 24

func shopkeeper(t *testing.T) func(seed uint64, planted shopFlaw, telling bool) *shop {
	db := openDatabase()
	t.Cleanup(func() { check(db.Close()) })
	return func(seed uint64, planted shopFlaw, telling bool) (s *shop) {
		synctest.Test(t, func(*testing.T) {
			defer func() {
				if s == nil {
					fmt.Printf("seed %d did not end\n", seed)
				}
			}()
			s = runShop(db, seed, planted, telling)
		})
		return s
	}
}

func TestShopCatchesPlantedBugs(t *testing.T) {
	for _, planted := range []struct {
		name    string
		flaw    shopFlaw
		symptom string
	}{
		{"no era check", noEraCheck, "^(replay|repeated|order|forgotten|dropped):"},
		{"no list of unhandled events", noUnhandledList, "^replay:"},
		{"no handover", noHandover, "^order:"},
		{"spans that hold nothing", noSpans, "^repeated:"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			if t.Parallel(); testenv.Race() && planted.flaw != noEraCheck {
				t.Skip("it takes several seeds, each of which takes seconds under the race detector")
			}
			run := shopkeeper(t)
			for seed := uint64(1); seed <= enoughSeeds; seed++ {
				if failure := run(seed, planted.flaw, false).failure; regexp.MustCompile(planted.symptom).MatchString(failure) {
					t.Logf("caught by seed %d: %s", seed, failure)
					return
				}
			}
			t.Errorf("no seed reported %q", planted.symptom)
		})
	}
}

func TestLifeOfTheData(t *testing.T) {
	shops := *seeds
	if shops == usualSeeds() {
		shops = 1 + shops*(enoughShops-1)/enoughSeeds
	}
	var taken, failed atomic.Uint64
	var mu sync.Mutex
	seen := map[string]bool{}
	t.Run("workers", func(t *testing.T) {
		for i := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				run := shopkeeper(t)
				for n := taken.Add(1); n <= shops && failed.Load() < 30; n = taken.Add(1) {
					s := run(*first+n-1, noFlaw, *story)
					if s.failure != "" {
						failed.Add(1)
						t.Errorf("seed %d (%s, %+v): %s\n%s", *first+n-1, s.mode, s.shopSettings, s.failure, strings.Join(s.story, "\n"))
					}
					mu.Lock()
					maps.Copy(seen, s.seen)
					mu.Unlock()
				}
			})
		}
	})
	wanted := []string{"a machine reads by itself", "a jump", "a restore", "a drop", cleared, erased, removed, "handled with Replay true", "compensated with Replay true"}
	if shops >= 10*enoughShops {
		wanted = append(wanted, moved, unbound, "a log that was read is cut", "a rejected event is handled by a rebuild", "parked events keep a final entity")
	}
	for _, what := range wanted {
		if shops >= enoughShops && failed.Load() == 0 && !seen[what] {
			t.Errorf("no seed reached %q", what)
		}
	}
}
