package faults

import (
	"context"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/sequence"
)

// Postgres refuses to update or delete from a published table that has no
// replica identity, and Debezium publishes all tables unless told otherwise.
func TestRepairsWorkWhenAllTablesArePublished(t *testing.T) {
	t.Parallel()
	holds := func(context.Context, consumer.Event, *consumer.Write) error { return consumer.Hold(errDown) }
	for name, c := range map[string]struct {
		do      func(*site)
		effects string
	}{
		"skip a gap": {func(s *site) { s.feed("A3 pay"); s.skip("A") }, "3 pay"},
		"skip a held event": {func(s *site) {
			s.handlers["edit"] = holds
			s.feed("A2 edit", "A3 pay")
			s.skip("A")
		}, "3 pay"},
		"retry a held event": {func(s *site) {
			s.handlers["pay"] = holds
			s.feed("A2 pay")
			s.handlers["pay"] = noteEvent
			s.retry("A")
		}, "2 pay"},
		"retry a rejected event": {func(s *site) {
			s.handlers["pay"] = refuses
			s.feed("A2 pay")
			s.handlers["pay"] = noteEvent
			s.retry("A")
		}, "2 pay"},
		"reset": {func(s *site) { s.feed("A1 edit"); s.reset("A") }, "1 edit"},
		"reset over an illegal event": {func(s *site) {
			s.feed("A1 pay")
			s.feed("A2 ship")
			s.reset("A")
		}, "1 pay, 2 ship"},
		"import": {func(s *site) {
			s.feed("A3 edit", "A6 ship")
			s.importAt("B", "open", sequence.None)
			s.importAt("A", "paid", 5)
			s.feed()
		}, "6 ship"},
		"prune twice": {func(s *site) {
			s.feed("A3 edit", "A2 edit", "A4 ship") // which leaves violations too
			s.prune()
			s.feed("A5 pay")
			s.prune()
			s.rewind()
		}, "2 edit, 3 edit, 5 pay"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := postgresSite(t)
			s.exec("CREATE PUBLICATION everything FOR ALL TABLES")
			s.feed("A1 create")
			c.do(s)
			s.wantEffects("A", "1 create, "+c.effects)
		})
	}
}
