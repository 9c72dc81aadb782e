package faults

import (
	"testing"

	"github.com/inorder/inorder/sequence"
)

// Nothing says that the imported state reflects 6, so it is no known repeat.
func TestEventOvertakenAfterAnImportWithNoNumberIsKept(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.importAt("A", "open", sequence.None)
		s.feed("A7 edit")
		s.feed("A6 edit")
		s.wantEffects("A", "7 edit")
		equal(t, "rejections", "6 edit: stale", s.rejections("A"))
	})
}
