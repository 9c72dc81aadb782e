package faults

import (
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/sequence"
)

// A room is closed, and its name is given to another, whose producer counts from 1.
func TestResetAppliesAllOfTheNewNumbering(t *testing.T) {
	t.Parallel()
	for batching, feed := range batchings {
		for name, c := range map[string]struct {
			events         []string
			effects, after string
		}{
			"one is illegal": {[]string{"A1 create new", "A2 edit new", "A3 edit new"},
				"1 create new, 2 edit new, 3 edit new", "open at 3"},
			"two are illegal": {[]string{"A1 create new", "A2 edit new", "A3 edit new", "A4 close new"},
				"1 create new, 2 edit new, 3 edit new, 4 close new", "closed at 4"},
			"they are out of order": {[]string{"A2 edit new", "A1 create new", "A4 edit new", "A3 edit new"},
				"1 create new, 2 edit new, 3 edit new, 4 edit new", "open at 4"},
		} {
			onEachSite(t, name+" "+batching, func(t *testing.T, s *site) {
				s.machine.Transitions = moves("create new,closed open", "edit open open", "close open closed")
				s.handlers = map[string]consumer.Handler{"create": noteEvent, "edit": noteEvent, "close": noteEvent}
				feed(s, append([]string{"A1 create", "A2 close"}, c.events...)...)
				s.wantEffects("A", "1 create, 2 close")
				s.reset("A")
				s.wantEffects("A", "1 create, 2 close, "+c.effects)
				s.wantStanding("A", c.after)
				equal(t, "rejections", "", s.rejections("A"))
			})
		}
	}
}

func TestRewindAfterAResetRepeatsNothing(t *testing.T) {
	t.Parallel()
	old := []string{"A1 edit", "A2 edit", "A3 edit", "A4 edit"}
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing} {
		for name, begin := range map[string]func(*site){
			"imported": func(s *site) { s.importAt("A", "open", 3); s.feed(old...) },
			"pruned":   func(s *site) { s.importAt("A", "open", 0); s.feed(old...); s.prune() },
		} {
			onEachSite(t, name+" "+string(mode), func(t *testing.T, s *site) {
				s.machine.Sequence.Mode = mode
				begin(s)
				before := s.effects("A")
				s.reset("A")
				counts := s.rewind()
				s.wantEffects("A", before)
				equal(t, "duplicates before the new numbering", 4, counts.Events["duplicate"])

				s.feed("A1 edit new", "A2 edit new")
				equal(t, "duplicates after it", 6, s.rewind().Events["duplicate"])
				s.prune()
				equal(t, "duplicates once it is pruned too", 6, s.rewind().Events["duplicate"])
				s.wantEffects("A", before+", 1 edit new, 2 edit new")
				s.wantStanding("A", "open at 2")
			})
		}
	}
}

// Number 3 of the new numbering is legal, and follows the old one's 2.
func TestResetLeavesNoGapWhereTheNewNumberingOvertookTheOld(t *testing.T) {
	t.Parallel()
	for batching, feed := range batchings {
		onEachSite(t, batching, func(t *testing.T, s *site) {
			feed(s, "A1 create", "A2 edit", "A1 edit new", "A2 edit new", "A3 edit new")
			s.reset("A")
			s.feed("A4 edit new")
			s.wantStanding("A", "open at 4")
			equal(t, "effects, in any order", "1 create, 1 edit new, 2 edit, 2 edit new, 3 edit new, 4 edit new",
				strings.Join(s.column("SELECT what FROM effects ORDER BY what"), ", "))
		})
	}
}
