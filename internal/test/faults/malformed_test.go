package faults

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

// amnesiac is a store that fails over after its first commit of an entity, and loses that.
type amnesiac struct {
	store.Driver
	incarnation *atomic.Int64
}

func (a amnesiac) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	err := a.Driver.Commit(ctx, changes, report)
	if a.incarnation.CompareAndSwap(0, 1) {
		_, lost := a.Exec(ctx, "DELETE FROM inorder_entities; DELETE FROM effects")
		err = errors.Join(err, lost)
	}
	return err
}

func (a amnesiac) Run(ctx context.Context, sets ...*store.Set) error {
	return incarnated{a.Driver, a.incarnation}.Run(ctx, sets...)
}

func (a amnesiac) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return a.Driver.InTx(ctx, func(c store.Conn) error { return fn(incarnated{c, a.incarnation}) })
}

type incarnated struct {
	store.Conn
	incarnation *atomic.Int64
}

var echo = store.NewStatement("n", "SELECT @n")

func (c incarnated) Run(ctx context.Context, sets ...*store.Set) error {
	if i := slices.IndexFunc(sets, func(s *store.Set) bool { return strings.Contains(s.SQL, "pg_postmaster_start_time") }); i >= 0 {
		own := echo.Set(1).Int(c.incarnation.Load())
		own.Each, sets = sets[i].Each, slices.Clone(sets)
		sets[i] = own
	}
	return c.Conn.Run(ctx, sets...)
}

func TestRetriedMalformedRecordStaysUntilItsOutcomeDoes(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.machine.Fields.Seq = []string{"body.number"}
	s.feed("A1 create")
	s.machine.Fields.Seq = nil
	failsOver := amnesiac{store.DriverOf(s.store), new(atomic.Int64)}
	s.tune = func(c *consumer.Config) { c.Store = struct{ store.Handle }{store.NewHandle(failsOver)} }
	_, _, err := s.entities().RequestChore(t.Context(), store.RetryMalformed, "", "", 1, false)
	check(t, err)
	s.start(s.tape)
	eventually(t, "the malformed records", 0, func() int { return len(s.column("SELECT key FROM inorder_malformed")) })
	equal(t, "the failovers", 1, failsOver.incarnation.Load())
	s.wantEffects("A", "1 create")
}
