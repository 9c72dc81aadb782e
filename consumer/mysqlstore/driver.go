package mysqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"slices"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

type driver struct {
	server
	db    *sql.DB
	lanes int

	handlers handlerStatements
	engines  engines
	// What recent batches have taught the next ones: that entities were outdated or
	// locked, that ops failed, and that batches waited for each other's rows.
	contended, failing, sharing store.Precaution
}

func newDriver(db *sql.DB, s server) *driver {
	d := &driver{server: s, db: db, lanes: poolSize - 1}
	if limit := db.Stats().MaxOpenConnections; limit > 0 {
		d.lanes = max(1, limit-1)
	}
	return d
}

func (d *driver) Dialect() store.Dialect { return store.MySQL }

func (d *driver) Lanes() int { return d.lanes }

// Exec has a transaction too, since at the session's isolation level it might lock gaps.
func (d *driver) Exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = d.InTx(ctx, func(c store.Conn) error {
		n, err = c.Exec(ctx, query, args...)
		return err
	})
	return n, err
}

func (d *driver) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	return d.with(ctx, func(c conn) error { return c.Query(ctx, query, args, each) })
}

func (d *driver) Run(ctx context.Context, sets ...*store.Set) error {
	if slices.ContainsFunc(sets, d.locks) {
		return d.InTx(ctx, func(c store.Conn) error { return c.Run(ctx, sets...) })
	}
	return d.with(ctx, func(c conn) error { return c.Run(ctx, sets...) })
}

func (d *driver) locks(set *store.Set) bool {
	return set.Len() > 0 && slices.ContainsFunc(d.steps(form{statement: set.Statement}), func(s mysqltext.Step) bool { return s.Locks })
}

func (d *driver) InTx(ctx context.Context, fn func(store.Conn) error) error {
	t := transaction{lockWait: upkeepWait}
	return d.transact(ctx, &t, func() error { return fn(t.conn) })
}

// with lends one connection, so that all of fn's answers are one server's.
func (d *driver) with(ctx context.Context, fn func(conn) error) error {
	c, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return fn(conn{d: d, q: c})
}

// discard closes a connection, rather than return it to its pool.
func discard(c *sql.Conn) {
	_ = c.Raw(func(any) error { return sqldriver.ErrBadConn })
}
