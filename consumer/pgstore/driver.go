package pgstore

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock/rowlock"
)

// idleLimit is how long a frozen process can keep rows locked.
const idleLimit = 10 * time.Second

var (
	readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
	upkeepLimits  = rowlock.Limits{Wait: 5 * time.Second, Idle: idleLimit}.SQL()
)

type driver struct {
	options
	conns *connections
	text  *escaper
	// named says that the pool allows prepared statements.
	named bool
	lanes int

	rendered sync.Map // SQL of this module to its text for this store
	forms    sync.Map // a form to its SQL
	users    userStatements
	setters  atomic.Pointer[knownSetters]
	recent   recentTrouble
}

func newDriver(pool pool, o options) *driver {
	cfg := pool.Config()
	return &driver{
		options: o, conns: newConnections(pool), lanes: max(1, int(cfg.MaxConns)-1),
		named: cfg.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement,
	}
}

func (d *driver) Dialect() store.Dialect { return store.Postgres }

func (d *driver) Lanes() int { return d.lanes }

var ownName = regexp.MustCompile(`\binorder_\w+\.?`)

// render resolves the dialect and the schema in SQL of this module.
func (d *driver) render(sql string) string {
	if text, ok := d.rendered.Load(sql); ok {
		return text.(string)
	}
	text := store.Postgres.Render(sql)
	if d.schema != "" {
		text = ownName.ReplaceAllStringFunc(text, func(name string) string {
			if strings.HasSuffix(name, ".") { // a column's table
				return name
			}
			return pgx.Identifier{d.schema}.Sanitize() + "." + name
		})
	}
	d.rendered.Store(sql, text)
	return text
}

func (d *driver) Exec(ctx context.Context, sql string, args ...any) (n int64, err error) {
	err = d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		n, err = d.exec(ctx, conn, sql, args)
		return err
	})
	return n, err
}

func (d *driver) Query(ctx context.Context, sql string, args []any, each func(store.Row) error) error {
	return d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) error { return d.query(ctx, conn, sql, args, each) })
}

func (d *driver) Run(ctx context.Context, sets ...*store.Set) error {
	return d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) error { return d.run(ctx, conn, sets) })
}

func (d *driver) InTx(ctx context.Context, fn func(store.Conn) error) error {
	opts := pgx.TxOptions{BeginQuery: beginSQL + "; " + upkeepLimits}
	return d.transact(ctx, opts, func(tx pgx.Tx) error { return fn(txConn{d, tx}) })
}

func (d *driver) transact(ctx context.Context, opts pgx.TxOptions, fn func(pgx.Tx) error) error {
	return d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// fn has a context of its own, so only the socket can tell it to stop.
		socket := conn.PgConn().Conn()
		defer context.AfterFunc(ctx, func() {
			if errors.Is(context.Cause(ctx), errPrimaryMoved) {
				_ = socket.Close() // fn reports what follows from that
			}
		})()
		return pgx.BeginTxFunc(ctx, conn, opts, fn)
	})
}

// querier is a connection or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func (d *driver) exec(ctx context.Context, q querier, sql string, args []any) (int64, error) {
	tag, err := q.Exec(ctx, d.render(sql), d.text.args(args)...)
	return tag.RowsAffected(), err
}

func (d *driver) query(ctx context.Context, q querier, sql string, args []any, each func(store.Row) error) error {
	rows, err := q.Query(ctx, d.render(sql), d.text.args(args)...)
	if err != nil {
		return err
	}
	return d.eachRow(rows, each)
}

func (d *driver) eachRow(rows pgx.Rows, each func(store.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		d.text.restore(rows)
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (d *driver) run(ctx context.Context, conn *pgx.Conn, sets []*store.Set) error {
	p := pipe{d: d, conn: conn}
	p.own(ctx, enterPlanner)
	p.sets(ctx, sets)
	if conn.PgConn().TxStatus() != 'I' {
		p.own(ctx, leavePlanner)
	}
	return p.flush(ctx)
}

// txConn is a store.Conn inside a transaction, ours or a caller's.
type txConn struct {
	d  *driver
	tx pgx.Tx
}

func (c txConn) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	return c.d.exec(ctx, c.tx, sql, args)
}

func (c txConn) Query(ctx context.Context, sql string, args []any, each func(store.Row) error) error {
	return c.d.query(ctx, c.tx, sql, args, each)
}

func (c txConn) Run(ctx context.Context, sets ...*store.Set) error {
	tx := c.tx
	if call, ok := tx.(*callTx); ok {
		// Sets read and write entities, of which other events in a shared
		// transaction would have some half done.
		if err := call.permit(reachesTransaction); err != nil {
			return err
		}
		tx = call.Tx
	}
	return c.d.run(ctx, tx.Conn(), sets)
}
