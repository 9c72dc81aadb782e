package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"strconv"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/inorder/inorder/internal/store"
)

const maxConns = 4

type driver struct {
	// The pools are apart, so that handlers which hold all of the service's
	// connections do not stop commits.
	service, own *sql.DB
	writer       writeQueue
}

// pool returns the one for the store's statements.
func (d *driver) pool() *sql.DB {
	if d.service.Stats().MaxOpenConnections == 1 {
		return d.service
	}
	return d.own
}

func (d *driver) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return conn{d.pool()}.Exec(ctx, query, args...)
}

func (d *driver) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	return conn{d.pool()}.Query(ctx, query, args, each)
}

func (d *driver) Dialect() store.Dialect { return store.SQLite }

func (d *driver) Lanes() int { return 1 }

func (d *driver) migrate(ctx context.Context) error {
	// Changing the journal mode does not wait for a lock.
	for tries := 1; ; tries++ {
		_, err := d.Exec(ctx, "PRAGMA journal_mode = WAL")
		if err == nil {
			break
		}
		if code(err) != sqlite3.SQLITE_BUSY || tries == 100 {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	if store.CheckSchema(ctx, d) == nil {
		return nil
	}
	return d.inTx(ctx, func(tx *sql.Tx, _ *guard) error {
		return store.Migrate(ctx, conn{tx}, store.SQLite, func(script string) error {
			_, err := tx.ExecContext(ctx, script)
			return err
		})
	})
}

func (d *driver) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return d.inTx(ctx, func(tx *sql.Tx, _ *guard) error { return fn(conn{tx}) })
}

// inTx never lets ctx reach the driver: it would start a goroutine for every
// statement, and an interrupt can cost an in-memory database its connection.
func (d *driver) inTx(ctx context.Context, fn func(*sql.Tx, *guard) error) error {
	if err := d.writer.take(ctx); err != nil {
		return err
	}
	defer d.writer.release()
	c, err := d.pool().Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _, _ = setHooks(c, nil, nil), c.Close() }() // these fail only if it is closed
	var g guard
	if err := g.attach(c); err != nil {
		return err
	}
	tx, err := c.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only if the transaction has ended
	if err := fn(tx, &g); err != nil {
		return err
	}
	g.shut.Store(false)
	if err := tx.Commit(); err != nil {
		return commitError{err}
	}
	return nil
}

type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// Run holds one read transaction for sets that only read, which spares each
// row a file lock.
func (d *driver) Run(ctx context.Context, sets ...*store.Set) error {
	for _, set := range sets {
		if set.Len() > 0 && set.SQL[0] != 'S' {
			return d.InTx(ctx, func(c store.Conn) error { return c.Run(ctx, sets...) })
		}
	}
	tx, err := d.pool().BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(conn{tx}.Run(ctx, sets...), tx.Rollback())
}

// conn is a store.Conn on a database or in a transaction, ours or a caller's.
type conn struct {
	q interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
}

func (c conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return affected(c.q.ExecContext(context.WithoutCancel(ctx), store.SQLite.Render(query), args...))
}

func (c conn) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	rows, err := c.q.QueryContext(context.WithoutCancel(ctx), store.SQLite.Render(query), args...)
	if err != nil {
		return err
	}
	return eachRow(rows, func(r store.Row) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return each(r)
	})
}

func (c conn) Run(ctx context.Context, sets ...*store.Set) error {
	for _, set := range sets {
		if err := ctx.Err(); err != nil {
			return err
		}
		if set.Len() == 0 {
			continue
		}
		if err := c.runSet(context.WithoutCancel(ctx), set); err != nil {
			return err
		}
	}
	return nil
}

var expanded sync.Map // *store.Statement to its SQL

func (c conn) runSet(ctx context.Context, set *store.Set) error {
	query, ok := expanded.Load(set.Statement)
	if !ok {
		query = store.SQLite.Render(set.Expand("", func(i int, _ store.Param) string { return "?" + strconv.Itoa(i+1) }))
		expanded.Store(set.Statement, query)
	}
	stmt, err := c.q.PrepareContext(ctx, query.(string))
	if err != nil {
		return err
	}
	defer func() { _ = stmt.Close() }() // its errors were those of its runs
	args, rest := make([]any, len(set.Params)), make([][]byte, len(set.Params))
	for i, column := range set.Columns {
		rest[i] = column[store.Headroom:]
	}
	for range set.Len() {
		for i, p := range set.Params {
			var value []byte
			switch value, rest[i] = store.CutValue(rest[i]); p.Kind {
			case store.Int:
				args[i] = int64(binary.BigEndian.Uint64(value))
			case store.Text:
				args[i] = string(value)
			case store.Blob:
				args[i] = value
			}
		}
		if err := runRow(ctx, stmt, set, args); err != nil {
			return err
		}
	}
	return nil
}

func runRow(ctx context.Context, stmt *sql.Stmt, set *store.Set, args []any) error {
	if set.Each != nil {
		rows, err := stmt.QueryContext(ctx, args...)
		if err != nil {
			return err
		}
		return eachRow(rows, set.Each)
	}
	n, err := affected(stmt.ExecContext(ctx, args...))
	if err == nil && set.Exact && n != 1 {
		return store.ErrOutdated
	}
	return err
}

func eachRow(rows *sql.Rows, each func(store.Row) error) error {
	defer func() { _ = rows.Close() }() // Err reports the same
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// code returns SQLite's primary result code for err, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
