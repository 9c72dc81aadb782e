package pgstore

import (
	"context"
	"errors"
	"slices"

	"github.com/inorder/inorder/internal/store"
)

const (
	// maxSavepoints keeps a transaction within the 64 subtransactions that
	// Postgres tracks in memory; beyond them every other session slows down.
	maxSavepoints = 60
	// groupSize changes share a savepoint while few fail. Those of a group that
	// fails then get one each, so half of the savepoints are kept for that.
	groupSize = 10
)

// group is the changes that share a savepoint.
type group struct {
	changes []*store.Change
	failed  bool
}

// apart runs groups of changes in savepoints.
//
// No group needs a round trip of its own. Its statements are followed by
// RELEASE, SAVEPOINT, a sync and ROLLBACK TO. If they succeed, the rollback
// meets an empty savepoint. If one fails, the server skips to the sync, and the
// rollback undoes the group.
type apart struct {
	*batch
	keep []step
	undo step
	// ran counts statements since the last check of the time, and failures changes.
	ran, failures int
	// written has the changes whose own rows went into their savepoint.
	written map[*store.Change]bool
}

// carefulRoom is how many changes with ops one careful transaction takes.
func (r *recentTrouble) carefulRoom() (changes, perGroup int) {
	if failing := min(r.failing.Load(), failingScale/2); failing > failingScale/25 {
		// A savepoint that was rolled back no longer counts.
		return int(maxSavepoints * failingScale / (failingScale - failing*3/4)), 1
	}
	return maxSavepoints / 2 * groupSize, groupSize
}

// runApart runs the ops of claimed changes, decides those that fail, and writes
// the others.
func (b *batch) runApart(ctx context.Context, changes []*store.Change) error {
	staged := slices.DeleteFunc(slices.Clone(changes), func(c *store.Change) bool { return len(c.Ops) == 0 })
	a := b.beginApart(ctx)
	again, err := a.run(ctx, staged, b.perGroup)
	if err == nil && len(again) > 0 {
		// Rather too many savepoints for a moment than a failure unexplained.
		_, err = a.run(ctx, again, 1)
	}
	if err != nil {
		return err
	}
	b.d.recent.ran(len(staged), a.failures, len(a.keep) > 2)
	b.own(ctx, enterOwn)
	b.write(ctx, store.Finish(slices.DeleteFunc(slices.Clone(changes), func(c *store.Change) bool { return a.written[c] })))
	return nil
}

func (b *batch) beginApart(ctx context.Context) *apart {
	save := b.prepare(ctx, savepointSQL)
	a := &apart{batch: b, written: map[*store.Change]bool{}, undo: b.prepare(ctx, undoSQL)}
	if b.d.recent.deferred.IsSet() {
		// Rolling the check back leaves the constraints deferred for the next group.
		a.keep = []step{b.prepare(ctx, "SAVEPOINT inorder_check"), b.prepare(ctx, "SET CONSTRAINTS ALL IMMEDIATE"),
			b.prepare(ctx, "ROLLBACK TO inorder_check")}
	}
	a.keep = append(a.keep, b.prepare(ctx, "RELEASE inorder"), save)
	b.prepare(ctx, b.d.render(overrunSQL))
	b.absorb = func(e *stepError) bool {
		if e.step.group != nil {
			a.fail(e.step.group, e)
		}
		return e.step.group != nil
	}
	b.enterUser(ctx)
	b.add(save)
	return a
}

func (a *apart) fail(g *group, err error) {
	if sharesRows(err) {
		a.d.recent.sharing.Set() // or batches would stay in each other's way, and so stay careful
	}
	for _, c := range g.changes {
		delete(a.written, c)
	}
	if g.failed = true; len(g.changes) > 1 {
		return
	}
	// What an event that missed has left behind may be the cause.
	if a.failures++; len(a.missed) == 0 {
		a.blame(g.changes[0], err)
	}
}

// run returns the changes that were undone along with others.
func (a *apart) run(ctx context.Context, changes []*store.Change, perGroup int) (again []*store.Change, err error) {
	// All is prepared first, since a failure leaves the transaction aborted until
	// the next flush.
	var groups []group
	var ends []int
	a.queue = a.queue[:0]
	for part := range slices.Chunk(changes, perGroup) {
		first := len(a.queue)
		for _, c := range part {
			a.queue = append(a.queue, a.actions[c]...)
		}
		a.queue = a.queue[:first+len(a.merged(ctx, a.queue[first:]))]
		groups, ends = append(groups, group{changes: part}), append(ends, len(a.queue))
	}
	first := 0
	for i := range groups {
		if err := a.runGroup(ctx, &groups[i], a.queue[first:ends[i]]); err != nil {
			return nil, err
		}
		first = ends[i]
	}
	if err := a.send(ctx); err != nil {
		return nil, err
	}
	for _, g := range groups {
		if g.failed {
			again = append(again, store.Undecided(g.changes)...)
		}
	}
	return again, nil
}

func (a *apart) runGroup(ctx context.Context, g *group, actions []action) error {
	if a.ran >= overrunEvery {
		a.own(ctx, a.d.render(overrunSQL))
		a.ran = 0
	}
	a.ran += len(actions)
	calls := slices.ContainsFunc(g.changes, a.hasCall)
	if calls {
		a.writeAhead(ctx, g)
	}
	for i := 0; i < len(actions) && !g.failed; i++ {
		if actions[i].call == nil {
			a.add(actions[i].step).group = g
		} else if err := a.runCall(ctx, g, actions[i]); err != nil {
			return err
		}
	}
	if !g.failed {
		for _, s := range a.keep {
			a.add(s).group = g
		}
	}
	a.add(step{})
	a.add(a.undo)
	if calls && g.failed { // so that the next group can prepare its statements
		return a.send(ctx)
	}
	return nil
}

// writeAhead queues a group's own rows, so that its calls see their events as
// applied, as they do when there are no savepoints.
func (a *apart) writeAhead(ctx context.Context, g *group) {
	a.own(ctx, enterOwn)
	a.write(ctx, store.Finish(g.changes))
	a.own(ctx, a.userLimits())
	for _, c := range g.changes {
		a.written[c] = true
	}
}

func (a *apart) runCall(ctx context.Context, g *group, call action) error {
	if err := a.sendQueued(ctx); err != nil || g.failed || a.missed[call.owner] {
		return err
	}
	err := a.call(ctx, call)
	if err != nil && !errors.Is(err, errNeedsOwnTx) && !a.conn.IsClosed() && !a.conn.PgConn().IsBusy() {
		a.fail(g, err)
		return nil
	}
	return err
}
