package pgstore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock/rowlock"
)

const (
	beginSQL     = "BEGIN ISOLATION LEVEL READ COMMITTED"
	commitSQL    = "COMMIT"
	rollbackSQL  = "ROLLBACK"
	savepointSQL = "SAVEPOINT inorder"
	undoSQL      = "ROLLBACK TO inorder"
	commitName   = "inorder commit"

	// An event in company gets little time. One that needs more is tried alone.
	sharedLimit = 250 * time.Millisecond
	aloneLimit  = 30 * time.Second
	// overrunEvery is how many statements may pass between checks that the
	// transaction as a whole has not run too long.
	overrunEvery = 16
	overrunSQL   = "SELECT inorder_require(clock_timestamp() < now() + interval '1s', '" + codeOverrun + "', 'the batch ran too long')"
)

// Offsets rely on a commit being durable, so it is never asynchronous.
const durableCommit = "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END"

var (
	enterOwn = rowlock.Limits{Wait: 50 * time.Millisecond, Statement: aloneLimit, Idle: idleLimit}.SQL() + ", " + plannerSettings +
		", set_config('application_name', '" + commitName + "', true), " + durableCommit
	enterShared   = enterUser(10*time.Millisecond, sharedLimit)
	enterSerial   = enterUser(25*time.Millisecond, sharedLimit)
	enterAlone    = enterUser(100*time.Millisecond, aloneLimit)
	lockSerialSQL = fmt.Sprintf("SELECT inorder_take_turn(%d)", serialLock)
)

func enterUser(wait, statement time.Duration) string {
	return rowlock.Limits{Wait: wait, Statement: statement, Idle: idleLimit}.SQL() + ", " + plannerRestored
}

// batch is one call of Commit.
type batch struct {
	pipe
	encoder encoder
	actions map[*store.Change][]action
	// reach has the changes whose ops reach beyond themselves.
	reach map[*store.Change]reach
	// suspects have missed in a transaction that was rolled back.
	suspects map[*store.Change]bool
	// all backs actions, queue is for merging them, and used is to be recycled.
	all, queue []action
	used       []*store.Set
	report     func(store.Times)
	alone      bool
	// sawReach gives every call that remains a transaction of its own, and
	// sawAlter has tables judged afresh.
	sawReach, sawAlter bool
	// sawFailure keeps the rest of this batch careful.
	sawFailure bool
	// waits counts its lock timeouts that taught it nothing.
	waits int

	// The precautions of the current transaction. With none, it takes one round
	// trip, and any surprise fails all of it.
	claiming bool // lock the entities first, leaving out those outdated or busy
	careful  bool // run the ops in savepoints
	serial   bool // run the ops while no other batch runs its own
	ownTx    bool // it has one change, whose ops may reach beyond themselves

	verdicts map[*merger]*tableVerdict
	perGroup int // how many changes share a savepoint

	tx    pgx.Tx // for calls
	clock clock
}

var spareBatches = sync.Pool{New: func() any {
	return &batch{actions: map[*store.Change][]action{}, reach: map[*store.Change]reach{},
		verdicts: map[*merger]*tableVerdict{}, encoder: encoder{known: map[string]described{}},
		suspects: map[*store.Change]bool{}, pipe: pipe{missed: map[*store.Change]bool{}}}
}}

func newBatch(d *driver, conn *pgx.Conn, alone bool, report func(store.Times)) *batch {
	b := spareBatches.Get().(*batch)
	b.d, b.conn, b.encoder.d, b.encoder.conn, b.alone, b.report = d, conn, d, conn, alone, report
	return b
}

// close keeps the batch's memory for another.
func (b *batch) close(ctx context.Context) {
	e := &b.encoder
	e.forgetDoubted(ctx)
	store.Recycle(b.used...)
	if cap(e.bytes) > 1<<20 {
		return
	}
	clear(b.actions)
	clear(b.reach)
	clear(b.suspects)
	clear(b.missed)
	clear(e.known)
	*b = batch{actions: b.actions, reach: b.reach, verdicts: b.verdicts, suspects: b.suspects, pipe: pipe{missed: b.missed},
		all: emptied(b.all), queue: emptied(b.queue), used: emptied(b.used),
		encoder: encoder{known: e.known, builder: e.builder, bytes: e.bytes[:0], values: emptied(e.values), formats: e.formats[:0]}}
	spareBatches.Put(b)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func (b *batch) write(ctx context.Context, sets []*store.Set) {
	b.sets(ctx, sets)
	b.used = append(b.used, sets...)
}

// reset forgets the last transaction.
func (b *batch) reset() {
	b.steps, b.err, b.absorb, b.clock = b.steps[:0], nil, nil, clock{}
	clear(b.verdicts)
	clear(b.missed)
}

// try commits the changes in one transaction.
func (b *batch) try(ctx context.Context, changes []*store.Change) error {
	b.reset()
	b.clock.changes = len(changes)
	defer b.reportTimes()
	if err := b.begin(ctx, changes); err != nil {
		return err
	}
	var err error
	if !b.claiming {
		b.write(ctx, store.Optimistic(changes))
		err = b.runTogether(ctx, changes)
	} else if changes, err = b.claim(ctx, changes); err != nil {
		return err
	} else if b.careful {
		err = b.runApart(ctx, changes)
	} else {
		b.write(ctx, store.Finish(changes))
		err = b.runTogether(ctx, changes)
	}
	if err == nil {
		err = b.checkCounts(ctx)
	}
	if err != nil {
		return err
	}
	b.end(ctx)
	if err := b.send(ctx); err != nil {
		return err
	}
	store.Decide(changes, store.Committed)
	for _, c := range changes {
		if c.Staged == entity.StagedCode && c.Result == store.Committed && b.reach[c] == reachesItself {
			c.Staged = entity.StagedStatements // it called no Transition, so its entity need not be loaded again
		}
	}
	return nil
}

func (b *batch) send(ctx context.Context) error {
	if b.clock.sent.IsZero() {
		b.clock.sent = time.Now()
	}
	return b.flush(ctx)
}

func (b *batch) hasCall(c *store.Change) bool {
	return slices.ContainsFunc(b.actions[c], action.isCall)
}

func (b *batch) begin(ctx context.Context, changes []*store.Change) (err error) {
	if b.tx = nil; slices.ContainsFunc(changes, b.hasCall) {
		b.tx, err = b.conn.BeginTx(ctx, readCommitted)
	} else {
		b.own(ctx, beginSQL)
	}
	if b.guarded() {
		b.own(ctx, b.d.render(blockCommitSQL))
	}
	b.own(ctx, enterOwn)
	b.readClock(ctx, &b.clock.began)
	return err
}

// guarded reports whether the transaction runs more than plain statements.
func (b *batch) guarded() bool { return b.tx != nil || b.ownTx && len(b.reach) > 0 }

func (b *batch) end(ctx context.Context) {
	b.confirmMerges(ctx)
	if b.guarded() {
		b.own(ctx, allowCommitSQL)
		b.own(ctx, "SELECT "+durableCommit)
	}
	b.own(ctx, commitSQL)
	b.readClock(ctx, &b.clock.ended)
}

func (b *batch) rollback(ctx context.Context) error {
	if !b.conn.IsClosed() && b.conn.PgConn().TxStatus() == 'I' {
		return nil
	}
	_, err := b.conn.PgConn().Exec(ctx, rollbackSQL).ReadAll()
	return err
}

// claim locks the entities and returns the changes that still stand.
func (b *batch) claim(ctx context.Context, changes []*store.Change) ([]*store.Change, error) {
	sets, decide := store.Claim(changes)
	b.write(ctx, sets)
	if err := b.send(ctx); err != nil {
		return nil, err
	}
	decide()
	claimed := store.Undecided(changes)
	if len(claimed) < len(changes) {
		b.d.recent.contended.Set()
	}
	return claimed, nil
}
