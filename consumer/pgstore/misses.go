package pgstore

import (
	"context"
	"errors"
	"slices"

	"github.com/inorder/inorder/internal/store"
)

// An ExecOne is judged by the row count in its reply, which is read before COMMIT
// is sent. One that misses may have written something all the same, and the
// statements after it have run, so its transaction is rolled back. Those writes may
// in turn be why others missed. So all that missed are only suspects: the rest of
// the batch commits without them, and then each is tried with nothing in its way.

// checkCounts fails with ErrMissed if any ExecOne of the transaction has missed.
func (b *batch) checkCounts(ctx context.Context) error {
	if slices.ContainsFunc(b.steps, func(s step) bool { return s.one != nil }) {
		if err := b.send(ctx); err != nil {
			return err
		}
	}
	if len(b.missed) > 0 {
		return store.ErrMissed
	}
	return nil
}

// suspectMissed follows the rollback of a transaction with those changes.
func (b *batch) suspectMissed(part []*store.Change) {
	for c := range b.missed {
		switch {
		case len(part) == 1:
			c.Blame(store.ErrMissed, false)
		case slices.ContainsFunc(b.throughLastOne(c), action.isCall):
			// A call must see its event applied, so it needs a whole transaction.
			b.reach[c] = max(b.reach[c], reachesTransaction)
		default:
			b.suspects[c] = true
		}
	}
}

// throughLastOne returns the actions that can make a change miss.
func (b *batch) throughLastOne(c *store.Change) []action {
	actions := b.actions[c]
	for actions[len(actions)-1].one == nil {
		actions = actions[:len(actions)-1]
	}
	return actions
}

func (b *batch) withoutSuspects(changes []*store.Change) []*store.Change {
	if len(b.suspects) == 0 {
		return changes
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c *store.Change) bool { return b.suspects[c] })
}

// trySuspects runs and undoes the statements of each in turn, in one round trip.
// It decides those that miss, and leaves the others to a transaction like any other.
func (b *batch) trySuspects(ctx context.Context, suspects []*store.Change) error {
	b.reset()
	clear(b.suspects)
	b.own(ctx, beginSQL)
	b.own(ctx, enterOwn)
	b.enterUser(ctx)
	b.own(ctx, savepointSQL)
	undo := b.prepare(ctx, undoSQL)
	for i, c := range suspects {
		b.checkOverrun(ctx, i)
		for _, a := range b.throughLastOne(c) {
			b.add(a.step)
		}
		b.add(undo)
	}
	b.own(ctx, rollbackSQL)
	err := b.flush(ctx)
	for c := range b.missed {
		c.Blame(store.ErrMissed, false)
	}
	if _, refused := errors.AsType[*stepError](err); refused {
		return b.rollback(ctx)
	}
	return err
}
