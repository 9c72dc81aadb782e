package sqlitestore

import (
	"context"
	"database/sql"
	"errors"

	"modernc.org/sqlite"

	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
)

const maxConns = 4

type driver struct {
	path string
	// The pools of Open are apart, so that handlers which hold all of the service's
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

func (d *driver) Exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = d.whenFree(ctx, func() error {
		n, err = conn{d.pool()}.Exec(ctx, query, args...)
		return err
	})
	return n, err
}

func (d *driver) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	// A query that is refused the lock has returned no row.
	return d.whenFree(ctx, func() error { return conn{d.pool()}.Query(ctx, query, args, each) })
}

func (d *driver) Dialect() store.Dialect { return store.SQLite }

func (d *driver) Lanes() int { return 1 }

func (d *driver) migrate(ctx context.Context) error {
	if _, err := d.Exec(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return store.Migrate(ctx, d, func(fn func(store.Conn, func(string) error) error) error {
		err := d.InTx(ctx, func(c store.Conn) error {
			return fn(c, func(script string) error {
				_, err := c.(conn).q.ExecContext(ctx, script)
				return err
			})
		})
		if err == nil { // the log has grown as large as the new tables
			_, err = d.Exec(context.WithoutCancel(ctx), "PRAGMA wal_checkpoint(TRUNCATE)")
		}
		return err
	})
}

// InTx runs fn once at most: only beginning a transaction can find the file locked.
func (d *driver) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return d.whenFree(ctx, func() error {
		return d.inTx(ctx, func(g *guard) error { return fn(conn{g.conn}) })
	})
}

// inTx never lets ctx reach the driver: it would start a goroutine for every
// statement, and an interrupt can cost an in-memory database its connection.
func (d *driver) inTx(ctx context.Context, fn func(*guard) error) error {
	if err := d.writer.take(ctx); err != nil {
		return err
	}
	defer d.writer.release()
	c, err := d.pool().Conn(ctx)
	if err != nil {
		return err
	}
	g := guard{conn: c}
	defer func() { _, _ = g.detach(), c.Close() }() // these fail only if it is closed
	if err := g.attach(); err != nil {
		return err
	}
	run := func(command string) error {
		_, err := c.ExecContext(context.WithoutCancel(ctx), command)
		return err
	}
	// BeginTx would take the lock at once only if the DB was opened to.
	if err := run("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_ = run("ROLLBACK") // fails only if the transaction has ended
		}
	}()
	if err := fn(&g); err != nil {
		return err
	}
	g.shut.Store(false)
	if err := run("COMMIT"); err != nil {
		return commitError{err}
	}
	committed = true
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
	return sqltx.Affected(c.q.ExecContext(context.WithoutCancel(ctx), store.SQLite.Render(query), args...))
}

func (c conn) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	rows, err := c.q.QueryContext(context.WithoutCancel(ctx), store.SQLite.Render(query), args...)
	if err != nil {
		return err
	}
	return sqltx.EachRow(rows, func(r store.Row) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return each(r)
	})
}

func (c conn) Run(ctx context.Context, sets ...*store.Set) error {
	statements := statements{on: c}
	defer statements.close()
	return statements.run(ctx, sets)
}

// code returns SQLite's primary result code for err, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
