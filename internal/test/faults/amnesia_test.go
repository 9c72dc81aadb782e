package faults

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

// Work of several transactions must not build on one that a failover has lost.

// amnesiac is a store that fails over once, after the transaction that makes a query find a row.
type amnesiac struct {
	store.Driver
	incarnation *atomic.Int64
	// undo stands for the loss.
	query, undo string
}

func (s *site) amnesiac(query, undo string) amnesiac {
	return amnesiac{store.DriverOf(s.store), new(atomic.Int64), query, undo}
}

func (a amnesiac) after(ctx context.Context, err error) error {
	found, failed := store.QueryRow(ctx, a, a.query, nil, new(int64))
	if found && a.incarnation.CompareAndSwap(0, 1) {
		_, failed = a.Exec(ctx, a.undo+"; INSERT INTO inorder_migrations VALUES (0)")
	}
	return cmp.Or(err, failed)
}

func (a amnesiac) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	return a.after(ctx, a.Driver.Commit(ctx, changes, report))
}

func (a amnesiac) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return a.after(ctx, a.Driver.InTx(ctx, fn))
}

func TestRetriedMalformedRecordStaysUntilItsOutcomeDoes(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.machine.Fields.Seq = []string{"body.number"}
	s.feed("A1 create")
	s.machine.Fields.Seq = nil
	failsOver := s.amnesiac("SELECT 1 FROM effects", "DELETE FROM inorder_entities; DELETE FROM effects")
	s.tune = func(c *consumer.Config) { c.Store = struct{ store.Handle }{store.NewHandle(failsOver)} }
	_, _, err := s.entities().RequestChore(t.Context(), store.RetryMalformed, "", "", 1, false)
	check(t, err)
	s.start(s.tape)
	eventually(t, "the malformed records", 0, func() int { return len(s.column("SELECT key FROM inorder_malformed")) })
	equal(t, "the failovers", 1, failsOver.incarnation.Load())
	s.wantEffects("A", "1 create")
}

func TestDropRemovesAgainWhatAFailoverBroughtBack(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.feed("A1 create")
	s.exec("CREATE TABLE standby AS SELECT * FROM inorder_entities")
	es, failsOver := s.entities(), s.amnesiac("SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM inorder_entities)", "INSERT INTO inorder_entities SELECT * FROM standby")
	es.Driver = failsOver
	check(t, es.Drop(t.Context(), "", func() int64 { return 1 }, func(int64) {}))
	equal(t, "the failovers", 1, failsOver.incarnation.Load())
	equal(t, "the entities", 0, len(s.column("SELECT key FROM inorder_entities")))
}

func TestForgetKeepsACountWhoseCopyAFailoverLost(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.handlers["create"] = func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Emit("mails", e.Key, consumer.Message{Type: "welcome"})
		return nil
	}
	s.feed("A1 create")
	es, failsOver := s.entities(), s.amnesiac("SELECT 1 FROM inorder_forgotten_numbers", "DELETE FROM inorder_forgotten_numbers")
	es.Driver = failsOver
	check(t, es.Forget(t.Context(), "A", "", 1, nil))
	equal(t, "the failovers", 1, failsOver.incarnation.Load())
	equal(t, "the count", "1", strings.Join(s.column("SELECT seq FROM inorder_numbers"), " "))
}

// The row and the era's number are as they were read. That proves nothing in a store that has gone back in time.
func TestNothingDecidedBeforeAFailoverIsWrittenAfterIt(t *testing.T) {
	t.Parallel()
	onBoundServers(t, "a commit", func(t *testing.T, s *site) {
		for _, c := range []*store.Change{s.creation("A"), s.decided("B", "pay", 2)} {
			current := *c
			c.Era = &store.Era{Number: c.Era.Number, Incarnation: c.Era.Incarnation - 1}
			for _, change := range []*store.Change{c, &current} {
				check(t, s.entities().Commit(t.Context(), []*store.Change{change}, func(store.Times) {}))
			}
			refused := c.Result == store.Outdated || c.Result == store.Busy && c.Creates() // as MySQL says it of a new entity
			equal(t, "the earlier incarnation's change of "+c.Key+" is refused", true, refused)
			equal(t, "this one's", store.Committed, current.Result)
		}
	})
	onBoundServers(t, "a stage of a rebuild", func(t *testing.T, s *site) {
		r := store.Rebuilding{Entities: s.entities(), Era: s.era()}
		r.Era.Incarnation--
		equal(t, "it is refused", true, errors.Is(r.Enter(t.Context(), store.Clearing), store.ErrOutdated))
		equal(t, "the stage", store.Live, s.era().Stage)
	})
}
