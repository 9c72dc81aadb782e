package simulation

import (
	"regexp"
	"testing"
)

// enoughShops reach all but the rare features. They are a share of -seeds, since each lasts for days.
const enoughShops = 24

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
			if t.Parallel(); usualSeeds() < enoughSeeds && planted.flaw != noEraCheck {
				t.Skip("it takes many seeds: set INORDER_TEST_THOROUGH=1, without the race detector")
			}
			run := runner(t, runShop)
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
	seen := runSeeds(t, shops, func(db *database, seed uint64) (*world, any) {
		s := runShop(db, seed, noFlaw, *story)
		return s.world, s.shopSettings
	})
	wanted := []string{"a machine reads by itself", "a jump", "a restore", "a drop", cleared, erased, removed, "handled with Replay true", "compensated with Replay true"}
	if shops >= 10*enoughShops {
		wanted = append(wanted, moved, unbound, "a log that was read is cut", "a rejected event is handled by a rebuild", "parked events keep a final entity")
	}
	for _, what := range wanted {
		if shops >= enoughShops && !t.Failed() && !seen[what] {
			t.Errorf("no seed reached %q", what)
		}
	}
}
