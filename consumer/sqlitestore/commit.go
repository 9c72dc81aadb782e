package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/inorder/inorder/internal/sqltx"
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
		err := d.inTx(ctx, func(g *guard) error {
			locked = time.Now()
			b := &batch{guard: g, statements: statements{on: conn{g.conn}}}
			defer b.close()
			return write(b)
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
		return explained(err)
	}
	return nil
}

type batch struct {
	guard *guard
	statements
}

// together writes each change that has a call just before its ops. A call may
// move other entities, so it must find their changes done or not begun.
func (b *batch) together(ctx context.Context, changes []*store.Change) error {
	plain, calling := split(changes, func(c *store.Change) bool {
		return slices.ContainsFunc(c.Ops, func(op store.Op) bool { return op.Call != nil })
	})
	err := b.write(ctx, store.Optimistic(plain), plain)
	for i := 0; i < len(calling) && err == nil; i++ {
		one := calling[i : i+1]
		err = b.write(ctx, store.Optimistic(one), one)
	}
	return err
}

// apart writes each change that has ops whole, in a savepoint.
func (b *batch) apart(ctx context.Context, changes []*store.Change) error {
	plain, staged := split(changes, func(c *store.Change) bool { return len(c.Ops) > 0 })
	if err := b.claimAndWrite(ctx, plain); err != nil {
		return err
	}
	for i, c := range staged {
		if err := b.exec(ctx, "SAVEPOINT "+savepoint); err != nil {
			return err
		}
		if err := b.claimAndWrite(ctx, staged[i:i+1]); err != nil {
			failed, inOp := errors.AsType[opError](err)
			if !inOp {
				return err
			}
			if c.Blame(failed.error, transient(err)); errors.Is(err, errEnded) {
				return err
			}
			if err := b.exec(ctx, "ROLLBACK TO "+savepoint); err != nil {
				return err
			}
		}
		if err := b.exec(ctx, "RELEASE "+savepoint); err != nil {
			return err
		}
	}
	return nil
}

func split(changes []*store.Change, is func(*store.Change) bool) (others, those []*store.Change) {
	others = make([]*store.Change, 0, len(changes))
	for _, c := range changes {
		if is(c) {
			those = append(those, c)
		} else {
			others = append(others, c)
		}
	}
	return others, those
}

func (b *batch) claimAndWrite(ctx context.Context, changes []*store.Change) error {
	sets, decide := store.Claim(changes)
	if err := b.run(ctx, sets); err != nil {
		return err
	}
	decide()
	store.Recycle(sets...)
	claimed := store.Undecided(changes)
	return b.write(ctx, store.Finish(claimed), claimed)
}

// opError is the failure of what a handler staged.
type opError struct{ error }

func (e opError) Unwrap() error { return e.error }

// write runs the sets of the changes' own rows, and then their ops.
func (b *batch) write(ctx context.Context, sets []*store.Set, changes []*store.Change) error {
	defer store.Recycle(sets...)
	if err := b.run(ctx, sets); err != nil {
		return err
	}
	for _, c := range changes {
		if len(c.Ops) == 0 {
			continue
		}
		if err := b.guard.watch(func() error { return b.runOps(ctx, c) }); err != nil {
			return opError{err}
		}
	}
	return nil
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
		return sqltx.Under(b.guard.conn, func(conn sqltx.Conn) error {
			return sqltx.Lend(ctx, conn, func(ctx context.Context, tx *sql.Tx) error { return op.Call(ctx, tx) })
		})
	}
	if op.Own {
		op.SQL = store.SQLite.Render(op.SQL)
	}
	if !op.One {
		return b.exec(ctx, op.SQL, op.Args...)
	}
	n, err := b.count(ctx, op.SQL, op.Args)
	if err == nil && n != 1 {
		return store.ErrMissed
	}
	return err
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
