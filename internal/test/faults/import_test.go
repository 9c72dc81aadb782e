package faults

import (
	"testing"

	"github.com/inorder/inorder/sequence"
)

func TestImportBringsBackWhatWasRejectedForWantOfIt(t *testing.T) {
	t.Parallel()
	onBothSites(t, "", func(_ *testing.T, s *site) {
		s.machine.Sequence.Mode = sequence.Increasing
		s.feed("A5 pay", "A6 ship")
		s.importAt("A", "open", 4)
		s.feed()
		s.wantEffects("A", "5 pay, 6 ship")
	})
}

// Nothing says that the imported state reflects 6, so it is no known repeat.
func TestEventOvertakenAfterAnImportWithNoNumberIsKept(t *testing.T) {
	t.Parallel()
	onBothSites(t, "", func(t *testing.T, s *site) {
		s.importAt("A", "open", sequence.None)
		s.feed("A7 edit")
		s.feed("A6 edit")
		s.wantEffects("A", "7 edit")
		equal(t, "rejections", "6 edit: stale", s.rejections("A"))
	})
}
