package faults

import (
	"testing"
	"time"

	"github.com/inorder/inorder/sequence"
)

func TestPrunedEventWithAnIDStaysADuplicate(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.machine.Sequence.Mode, s.machine.Fields.ID = sequence.Arrival, []string{"body.id"}
		s.feed("A0 create a", "A0 edit b", "A0 ship c") // the last is rejected
		s.prune()
		counts := s.feed("A0 edit b", "A0 create a", "A0 ship c", "A0 edit d")
		s.wantEffects("A", "1 create a, 2 edit b, 4 edit d")
		equal(t, "duplicates after one prune", 3, counts.Events["duplicate"])
		s.prune()
		counts = s.feed("A0 edit d", "A0 edit b", "A0 edit e")
		s.wantEffects("A", "1 create a, 2 edit b, 4 edit d, 5 edit e")
		equal(t, "duplicates after two", 2, counts.Events["duplicate"])
		equal(t, "duplicates of a rewind", 10, s.rewind().Events["duplicate"])
	})
}

func TestRewindAfterAPruneRepeatsNoUnnumberedEvent(t *testing.T) {
	t.Parallel()
	onEachSite(t, "the entity changed partition", func(_ *testing.T, s *site) {
		s.machine.Sequence.Mode = sequence.Arrival
		first := s.tape
		s.feed("A0 create", "A0 edit")
		s.tape = newTape(1)
		s.feed("A0 edit")
		s.prune()
		s.rewind()
		s.tape = first
		s.rewind()
		s.wantEffects("A", "1 create, 2 edit, 3 edit")
	})
	onEachSite(t, "the producer's clock is ahead", func(_ *testing.T, s *site) {
		s.machine.Sequence.Mode, s.tape.skew = sequence.Arrival, time.Hour
		s.feed("A0 create", "A0 edit")
		s.prune()
		s.rewind()
		s.wantEffects("A", "1 create, 2 edit")
	})
}

func TestNumberingThatRestartsAfterAPruneIsSeen(t *testing.T) {
	t.Parallel()
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing} {
		onEachSite(t, string(mode), func(t *testing.T, s *site) {
			s.machine.Sequence.Mode = mode
			s.feed("A1 create", "A2 edit", "A3 edit")
			s.prune()
			equal(t, "duplicates among repeats", 2, s.feed("A1 create", "A2 edit").Events["duplicate"])
			equal(t, "new events that are kept", 2, s.feed("A1 edit new", "A2 edit new").Events["rejected"])
			s.reset("A")
			s.wantEffects("A", "1 create, 2 edit, 3 edit, 1 edit new, 2 edit new")
		})
	}
}
