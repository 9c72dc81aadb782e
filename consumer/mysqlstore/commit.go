package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

const (
	// A batch is given up, and its events go alone, after maxTries or tryingLimit.
	maxTries    = 8
	tryingLimit = 5 * time.Second
	// groupSize changes share a savepoint. Those of a group that fails then get one each.
	groupSize = 16

	savepoint = "inorder"
)

// batch is one call of Commit.
type batch struct {
	*transaction
	alone bool
	// The precautions of the transaction. With none, any surprise fails all of it.
	claiming bool // lock the entities first, leaving out those outdated or busy
	careful  bool // run the ops in savepoints
	collided bool // wait for a turn, even if it is alone

	prepared map[string]*sql.Stmt
}

// Commit starts with the cheapest protocol that recent batches got away with,
// and adds a precaution each time the database turns it down.
func (d *driver) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	changes = slices.SortedFunc(slices.Values(changes), func(a, b *store.Change) int { return a.Compare(b.Ref) })
	guarded, err := d.vet(ctx, changes)
	b, began := &batch{alone: len(changes) == 1}, time.Now()
	for tries := 0; err == nil && tries < maxTries && (tries == 0 || time.Since(began) < tryingLimit); tries++ {
		open := store.Undecided(changes)
		if len(open) == 0 {
			break
		}
		staged := slices.ContainsFunc(open, hasOps)
		b.transaction = &transaction{lockWait: commitWait, guarded: guarded, serial: b.collided || staged && !b.alone && d.sharing.IsSet()}
		b.careful = staged && !b.alone && (b.careful || d.failing.IsSet())
		b.claiming = b.claiming || b.careful || d.contended.IsSet()
		err = d.transact(ctx, b.transaction, func() error { return b.write(ctx, open) })
		if !b.began.IsZero() {
			report(store.Times{Held: time.Since(b.began), Queued: b.queued})
		}
		if b.queued > sharedLimit { // batches this long would not get by without turns
			d.sharing.Set()
		}
		if err == nil {
			store.Decide(open, store.Committed)
		} else {
			store.Unmiss(open)
			err = b.learn(ctx, open, err)
		}
	}
	if err == nil {
		store.Decide(changes, store.Busy)
	}
	return err
}

func hasOps(c *store.Change) bool { return len(c.Ops) > 0 }

func hasCall(c *store.Change) bool {
	return slices.ContainsFunc(c.Ops, func(op store.Op) bool { return op.Call != nil })
}

func those(changes []*store.Change, are func(*store.Change) bool) []*store.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c *store.Change) bool { return !are(c) })
}

// learn either decides changes of a transaction that failed, or adds the precaution
// that its next try needs. It returns the errors that are the database's own.
func (b *batch) learn(ctx context.Context, open []*store.Change, err error) error {
	failed, inOp := errors.AsType[*opError](err)
	_, tooLarge := errors.AsType[tooLargeError](err)
	switch {
	case ctx.Err() != nil, readOnly(err), b.committing && !contended(err):
		return err
	case b.lost && (!inOp || !errors.Is(err, context.DeadlineExceeded)):
		if b.alone && inOp {
			open[0].Err = failed.error
		}
		return err
	case errors.Is(err, errUndone), inOp && number(err) == codeDeadlock:
		b.d.sharing.Set()
		b.collided = true
	case inOp && !b.alone && !b.serial && (contended(err) || errors.Is(err, errSlow)): // it may have waited for another batch
		b.d.sharing.Set()
	case inOp && b.alone && contended(err) && b.d.sharing.IsSet() && (!b.serial || b.queued >= turnWait*time.Second):
		b.collided = true
	case inOp && b.alone:
		failed.blame()
	case inOp && transient(err): // only a try by itself says whose fault that is
		for _, a := range failed.of {
			a.owner.Result = store.Busy
		}
	case inOp:
		b.d.failing.Set()
		b.careful = true
	case tooLarge && !b.alone:
		store.Decide(open, store.Busy)
	case !contended(err) && !errors.Is(err, store.ErrOutdated) && (number(err) != codeDuplicate || b.claiming):
		return err
	case !b.claiming || number(err) == codeDeadlock:
		b.d.contended.Set()
		b.claiming = true
	default:
		store.Sideline(open)
	}
	return nil
}

// write takes each change that has a call by itself. A call may move other entities,
// so it must find their changes done or not begun.
func (b *batch) write(ctx context.Context, changes []*store.Change) error {
	b.prepared = map[string]*sql.Stmt{}
	defer func() {
		for _, stmt := range b.prepared {
			_ = stmt.Close() // its errors were those of its runs
		}
	}()
	plain := those(changes, func(c *store.Change) bool { return !hasCall(c) })
	write := b.together
	if b.careful {
		write = b.apart
	}
	err := write(ctx, plain)
	for _, c := range those(changes, hasCall) {
		switch one := []*store.Change{c}; {
		case err != nil:
		case b.careful:
			err = b.undoable(ctx, one, b.together)
		default:
			err = b.together(ctx, one)
		}
	}
	return err
}

// together writes the changes' own rows and then their ops, so that one failure fails all.
func (b *batch) together(ctx context.Context, changes []*store.Change) (err error) {
	if !b.claiming {
		err = b.runSets(ctx, store.Optimistic(changes))
	} else if changes, err = b.claim(ctx, changes); err == nil {
		err = b.runSets(ctx, store.Finish(changes))
	}
	if err != nil {
		return err
	}
	return b.runOps(ctx, changes)
}

// apart decides the changes whose ops fail, and writes the others.
func (b *batch) apart(ctx context.Context, changes []*store.Change) error {
	claimed, err := b.claim(ctx, changes)
	if err != nil {
		return err
	}
	for group := range slices.Chunk(those(claimed, hasOps), groupSize) {
		if err := b.undoable(ctx, group, b.runOps); err != nil {
			return err
		}
	}
	return b.runSets(ctx, store.Finish(claimed))
}

// undoable writes a group in a savepoint. If an op fails it takes each by itself, and blames those that fail then.
func (b *batch) undoable(ctx context.Context, group []*store.Change, write func(context.Context, []*store.Change) error) error {
	if err := b.do(ctx, "SAVEPOINT "+savepoint); err != nil {
		return err
	}
	err := write(ctx, group)
	failed, inOp := errors.AsType[*opError](err)
	if !inOp || transient(err) {
		return err
	}
	if undoErr := b.do(ctx, "ROLLBACK TO "+savepoint); undoErr != nil {
		return errors.Join(errUndone, err)
	}
	if b.d.failing.Set(); len(group) == 1 {
		failed.blame()
		return nil
	}
	for i := range group {
		if err := b.undoable(ctx, group[i:i+1], write); err != nil {
			return err
		}
	}
	return nil
}

// claim locks the entities and returns the changes that still stand.
func (b *batch) claim(ctx context.Context, changes []*store.Change) ([]*store.Change, error) {
	sets, decide := store.Claim(changes)
	if err := b.runSets(ctx, sets); err != nil {
		return nil, err
	}
	decide()
	claimed := store.Undecided(changes)
	if len(claimed) < len(changes) {
		b.d.contended.Set()
	}
	return claimed, nil
}

func (b *batch) runSets(ctx context.Context, sets []*store.Set) error {
	defer store.Recycle(sets...)
	return b.Run(ctx, sets...)
}
