package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/inorder/inorder/internal/store"
)

// callLimit bounds the context of a call that InTx staged.
const callLimit = 30 * time.Second

// Commit first assumes that no entity has changed and no op fails. If that
// proves wrong, it checks each entity and gives each change a savepoint.
func (d *driver) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	var locked time.Time
	try := func(write func(*batch) error) error {
		asked := time.Now()
		locked = time.Time{}
		err := d.inTx(ctx, func(tx *sql.Tx, g *guard) error {
			locked = time.Now()
			return write(&batch{tx: tx, guard: g, prepared: map[string]*sql.Stmt{}})
		})
		if !locked.IsZero() {
			report(store.Times{Held: time.Since(locked), Queued: locked.Sub(asked)})
		}
		return err
	}
	err := try(func(b *batch) error { return b.together(ctx, changes) })
	if err != nil && !locked.IsZero() && !transient(err) {
		err = try(func(b *batch) error { return b.apart(ctx, changes) })
	}
	if err == nil {
		store.Decide(changes, store.Committed)
		return nil
	}
	store.Unmiss(changes)
	_, atCommit := errors.AsType[commitError](err)
	switch {
	case code(err) == sqlite3.SQLITE_BUSY && len(changes) == 1, errors.Is(err, errEnded) && !transient(err):
		store.Decide(changes, store.Busy)
	case atCommit && code(err) == sqlite3.SQLITE_CONSTRAINT:
		store.Isolate(changes, err, false)
	default:
		return err
	}
	return nil
}

type batch struct {
	tx       *sql.Tx
	guard    *guard
	prepared map[string]*sql.Stmt // closed with the transaction
}

func (b *batch) together(ctx context.Context, changes []*store.Change) error {
	sets := store.Optimistic(changes)
	defer store.Recycle(sets...)
	if err := (conn{b.tx}).Run(ctx, sets...); err != nil {
		return err
	}
	for _, c := range changes {
		if err := b.runOps(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) apart(ctx context.Context, changes []*store.Change) error {
	sets, decide := store.Claim(changes)
	if err := (conn{b.tx}).Run(ctx, sets...); err != nil {
		return err
	}
	decide()
	claimed := store.Undecided(changes)
	for _, c := range claimed {
		if len(c.Ops) == 0 {
			continue
		}
		if _, err := b.exec(ctx, "SAVEPOINT inorder"); err != nil {
			return err
		}
		if err := b.runOps(ctx, c); err != nil {
			if c.Blame(err, transient(err)); errors.Is(err, errEnded) {
				return err
			}
			if _, err := b.exec(ctx, "ROLLBACK TO inorder"); err != nil {
				return err
			}
		}
		if _, err := b.exec(ctx, "RELEASE inorder"); err != nil {
			return err
		}
	}
	return conn{b.tx}.Run(ctx, store.Finish(claimed)...)
}

func (b *batch) runOps(ctx context.Context, c *store.Change) error {
	for _, op := range c.Ops {
		switch err := b.runOp(ctx, op); {
		case b.guard.rolledBack.Load():
			return errors.Join(errEnded, err)
		case err != nil:
			return err
		}
	}
	return nil
}

func (b *batch) runOp(ctx context.Context, op store.Op) (err error) {
	defer store.Recover(&err) // arguments may encode themselves
	if op.Call != nil {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		return op.Call(ctx, b.tx)
	}
	if op.Own {
		op.SQL = store.SQLite.Render(op.SQL)
	}
	n, err := b.exec(ctx, op.SQL, op.Args...)
	if err == nil && op.One && n != 1 {
		return store.ErrMissed
	}
	return err
}

func (b *batch) exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	ctx = context.WithoutCancel(ctx)
	stmt := b.prepared[query]
	if stmt == nil {
		if stmt, err = b.tx.PrepareContext(ctx, query); err != nil {
			return 0, err
		}
		b.prepared[query] = stmt
	}
	return affected(stmt.ExecContext(ctx, args...))
}

// transient reports whether an error says more about the database's condition
// than about the statement that met it. With the lock in hand, SQLITE_BUSY is not
// such an error: an op has waited for its own transaction, on another connection.
func transient(err error) bool {
	switch code(err) {
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_READONLY:
		return true
	}
	return false
}
