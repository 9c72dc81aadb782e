package pgstore

import (
	"context"

	"github.com/inorder/inorder/internal/store"
)

// runApart runs each change's ops in a savepoint, and decides those that fail.
//
// No change needs a round trip of its own. Its statements are followed by
// RELEASE, SAVEPOINT, a sync and ROLLBACK TO. If they succeed, the rollback
// meets an empty savepoint. If one fails, the server skips to the sync, and the
// rollback undoes the change.
func (b *batch) runApart(ctx context.Context, changes []*store.Change) error {
	save, undo := b.prepare(ctx, "SAVEPOINT inorder"), b.prepare(ctx, "ROLLBACK TO inorder")
	var keep []step
	if b.d.mood.deferred.holds() {
		// Rolling the check back leaves the constraints deferred for the next change.
		keep = []step{b.prepare(ctx, "SAVEPOINT inorder_check"), b.prepare(ctx, "SET CONSTRAINTS ALL IMMEDIATE"),
			b.prepare(ctx, "ROLLBACK TO inorder_check")}
	}
	keep = append(keep, b.prepare(ctx, "RELEASE inorder"), save)
	b.prepare(ctx, b.d.render(overrunSQL))
	b.absorb = func(e *stepError) bool {
		if e.step.owner != nil {
			b.blame(e.step.owner, e)
		}
		return e.step.owner != nil
	}
	b.enterUser(ctx)
	b.add(save)
	ran := 0
	for _, c := range changes {
		if len(c.Ops) == 0 {
			continue
		}
		b.checkOverrun(ctx, ran)
		ran++
		if err := b.runOps(ctx, c); err != nil {
			return err
		}
		if c.Result == store.Unknown {
			for _, s := range keep {
				b.add(s).owner = c
			}
		}
		b.add(step{})
		b.add(undo)
	}
	if err := b.send(ctx); err != nil {
		return err
	}
	if len(store.Undecided(changes)) == len(changes) {
		b.d.mood.careful.Add(int64(-ran))
	} else {
		b.d.mood.careful.Store(calmEvents)
		if len(keep) > 2 {
			b.d.mood.deferred.cast()
		}
	}
	return nil
}

func (b *batch) runOps(ctx context.Context, c *store.Change) error {
	for _, a := range b.actions[c] {
		if a.call == nil {
			b.add(a.step)
			continue
		}
		if err := b.sendQueued(ctx); err != nil || c.Result != store.Unknown {
			return err
		}
		if err := b.call(ctx, a); err != nil {
			if b.conn.IsClosed() || b.conn.PgConn().IsBusy() {
				return err
			}
			b.blame(c, err)
			return nil
		}
	}
	return nil
}
