package pgstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock/rowlock"
)

const (
	describeLimit = 2 * time.Second
	// maxTries covers every precaution that a batch can add.
	maxTries = 7 + maxWaits
	// maxWaits is how often a batch just tries again after a lock timeout. Most pass by
	// themselves, as when a stall has made batches give up waiting for their turn, and
	// a careful batch would keep its rows while it waited for one after another.
	maxWaits = 3
	// ownTxBudget bounds the time that a batch takes for one event after another.
	ownTxBudget = 5 * time.Second
)

// Commit starts with the cheapest protocol that recent batches got away with,
// and adds a precaution each time the database turns it down.
func (d *driver) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	return d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) error { return d.commitOn(ctx, conn, changes, report) })
}

func (d *driver) commitOn(ctx context.Context, conn *pgx.Conn, changes []*store.Change, report func(store.Times)) error {
	changes = slices.Clone(changes)
	slices.SortFunc(changes, func(a, b *store.Change) int { return a.Compare(b.Ref) })
	b := newBatch(d, conn, len(changes) == 1, report)
	defer b.close(ctx)
	if err := b.encode(ctx, changes); err != nil {
		return err
	}
	if err := b.commit(ctx, changes); err != nil {
		if b.alone && len(b.actions) > 0 && b.conn.IsClosed() {
			changes[0].Err = err
		}
		return err
	}
	if b.alone && changes[0].Result == store.Busy {
		d.evictFrozen(ctx, b)
	}
	return nil
}

// commit decides every change, unless the database fails.
func (b *batch) commit(ctx context.Context, changes []*store.Change) error {
	began, open := time.Now(), store.Undecided(changes)
	for tries := 1; len(open) > 0 && tries <= maxTries; tries++ {
		var err error
		if rest := b.withoutSuspects(open); len(rest) == 0 {
			err = b.trySuspects(ctx, open)
		} else if part := b.plan(rest); b.ownTx && !b.alone && time.Since(began) > ownTxBudget {
			break
		} else if err = b.attempt(ctx, part); len(b.missed) > 0 {
			tries-- // the next has fewer changes
		}
		if err != nil && !errors.Is(err, errSpoiled) {
			return err
		}
		if b.conn.IsClosed() || err != nil {
			break
		}
		if left := store.Undecided(open); len(left) < len(open) {
			tries, open = 0, left
		}
	}
	store.Decide(open, store.Busy)
	return nil
}

// attempt runs one transaction, and learns from its failure.
func (b *batch) attempt(ctx context.Context, part []*store.Change) error {
	err := b.try(ctx, part)
	if err != nil {
		err = b.learn(ctx, part, err)
	}
	if b.ownTx && b.reach[part[0]] == reachesSession {
		_ = b.conn.Close(ctx) // it is closed all the same
	}
	return err
}

func (b *batch) encode(ctx context.Context, changes []*store.Change) (err error) {
	if slices.ContainsFunc(changes, func(c *store.Change) bool { return len(c.Ops) > 0 }) {
		if b.encoder.setters, err = b.d.currentSetters(ctx, b.conn); err != nil {
			return err
		}
	}
	for _, c := range changes {
		first := len(b.all)
		for _, op := range c.Ops {
			a, err := b.encoder.encode(ctx, op)
			if err != nil {
				if b.conn.IsClosed() {
					// Most likely its table is locked. The others can try again.
					if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
						c.Blame(err, true)
						store.Decide(changes, store.Busy)
						return nil
					}
					return err
				}
				c.Blame(err, transient(err))
				break
			}
			if a.owner = c; op.One {
				a.one = c
			}
			if a.reach > reachesItself {
				b.reach[c] = max(b.reach[c], a.reach)
			}
			b.all = append(b.all, a)
		}
		if len(b.all) > first {
			b.actions[c] = b.all[first:]
		}
	}
	return nil
}

// plan sets the precautions for the next transaction and picks its changes.
func (b *batch) plan(open []*store.Change) []*store.Change {
	recent := &b.d.recent
	b.serial = recent.sharing.IsSet()
	open, b.ownTx = b.nextTogether(open)
	b.careful = !b.ownTx && len(b.actions) > 0 && (b.sawFailure || recent.careful.Load() > 0)
	b.claiming = b.careful || recent.contended.IsSet()
	if b.careful {
		staged, room := 0, 0
		room, b.perGroup = recent.carefulRoom()
		for i, c := range open {
			if staged += min(1, len(c.Ops)); staged > room {
				return open[:i]
			}
		}
	}
	return open
}

// nextTogether picks the changes that can share a transaction, and after them
// each of the others.
func (b *batch) nextTogether(open []*store.Change) (part []*store.Change, ownTx bool) {
	if len(b.reach) == 0 {
		return open, b.alone
	}
	part = slices.DeleteFunc(slices.Clone(open), func(c *store.Change) bool {
		return b.reach[c] > reachesItself || b.sawReach && b.hasCall(c)
	})
	if len(part) == 0 {
		return open[:1], true
	}
	return part, false
}

// learn rolls back a transaction that failed, and either decides its changes or
// adds the precaution that its next try needs. It returns the errors that are
// the database's own.
func (b *batch) learn(ctx context.Context, part []*store.Change, err error) error {
	recent := &b.d.recent
	call, inCall := errors.AsType[*callError](err)
	failed, inStep := errors.AsType[*stepError](err)
	store.Unmiss(part)
	if b.rollback(ctx) != nil {
		if !inCall || !call.spoiled || ctx.Err() != nil {
			return err
		}
		// The call cost us the connection, before any COMMIT.
		call.owner.Blame(call.error, transient(err) || errors.Is(err, errNeedsOwnTx))
		return errSpoiled
	}
	b.suspectMissed(part)
	switch {
	case !inCall && errors.Is(err, store.ErrMissed):
	case errors.Is(err, errNeedsOwnTx):
		b.sawReach = true
	case inCall:
		b.learnFromUser(part, call.error)
	case !inStep && rowlock.Contended(err):
		store.Decide(part, store.Busy)
	case !inStep:
		return err
	case failed.step.user:
		b.learnFromUser(part, failed)
	case failed.step.sql == allowCommitSQL:
		b.learnFromUser(part, errEnded)
	case failed.Code == codeAltered:
		b.sawAlter = true
	case failed.Code == codeOverrun:
		store.Decide(part, store.Busy)
	case failed.step.sql == commitSQL && len(b.actions) > 0 && !transient(err):
		if b.ownTx || b.careful && recent.deferred.IsSet() {
			store.Isolate(part, err, false)
		}
		recent.deferred.Set()
		b.becomeCareful()
	case !rowlock.Contended(err) && !errors.Is(err, store.ErrOutdated) && failed.Code != codeUnique:
		return err
	case !b.claiming:
		recent.contended.Set()
	case failed.Code == codeUnique:
		return err
	default:
		store.Sideline(part)
	}
	return nil
}

var errSpoiled = errors.New("a call left the connection unusable")

func (b *batch) learnFromUser(part []*store.Change, err error) {
	switch {
	case sharesRows(err) && !b.serial && !b.alone:
		b.d.recent.sharing.Set()
	case b.ownTx:
		b.blame(part[0], err)
	case lockTimeout(err) && b.waits < maxWaits:
		b.waits++
	default:
		b.becomeCareful()
	}
}

func (b *batch) becomeCareful() {
	b.sawFailure = true
	b.d.recent.careful.Store(calmEvents)
}

func (b *batch) blame(c *store.Change, err error) {
	if class := errorClass(err); class == "0A" || class == "22" || class == "42" {
		for _, a := range b.actions[c] {
			if a.from != nil {
				b.encoder.doubt(a.from)
			}
		}
	}
	c.Blame(err, transient(err))
}

// evictFrozen ends commits whose process froze in the middle of a pipeline. To
// Postgres they are not idle, so no timeout of its own releases their locks.
func (d *driver) evictFrozen(ctx context.Context, b *batch) {
	if d.recent.evicted.IsSet() || b.conn.IsClosed() {
		return
	}
	d.recent.evicted.Set()
	// If this fails, the rows stay busy and it is tried again.
	_, _ = b.conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = '`+commitName+`' AND datname = current_database() AND usename = session_user
			AND wait_event IN ('ClientRead', 'ClientWrite') AND query_start < now() - make_interval(secs => $1)`,
		idleLimit.Seconds())
}
