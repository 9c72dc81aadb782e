package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/transition"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// SQLStore is a [Store] for a service that uses database/sql. It has the same
// tables and commits in the same way, so the two may share a database and a group.
type SQLStore struct {
	handle
	d  *driver
	db *sql.DB
}

// NewSQL is [New] for a *sql.DB on pgx's driver, as from sql.Open("pgx", url) or
// GORM's postgres.Open. Set its limit of open connections first.
//
// After a failover the store drops db's connections to the former primary, but
// makes none of its own, since it cannot see db's hooks. So a URL with several
// hosts must have target_session_attrs and connect_timeout.
func NewSQL(ctx context.Context, db *sql.DB, opts ...Option) (*SQLStore, error) {
	p, err := newSQLPool(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	d, err := open(ctx, p, opts)
	if err != nil {
		return nil, err
	}
	return &SQLStore{handle: store.NewHandle(d), d: d, db: db}, nil
}

// MigrateSQL is [Migrate] for a *sql.DB that [NewSQL] takes.
func MigrateSQL(ctx context.Context, db *sql.DB, opts ...Option) error {
	p, err := newSQLPool(ctx, db)
	if err != nil {
		return fmt.Errorf("pgstore: %w", err)
	}
	return migrate(ctx, p, opts)
}

// DB returns the database that the store was made with.
func (s *SQLStore) DB() *sql.DB { return s.db }

// InSQLTx is [InTx] with a *sql.Tx, for a consumer on a [SQLStore].
//
// Nothing that fn does with tx ends the event's transaction. Its Commit only says
// that fn has finished. A Rollback before that fails the event, even if fn returns
// nil. Savepoints work. tx.Stmt does not: prepare statements on tx itself.
func InSQLTx(w *consumer.Write, fn func(ctx context.Context, tx *sql.Tx) error) {
	InTx(w, func(ctx context.Context, tx pgx.Tx) error { return tx.(*callTx).lend(ctx, fn) })
}

// Append is [Store.Append] in a transaction of the service's, or that of [InSQLTx].
func (s *SQLStore) Append(ctx context.Context, tx *sql.Tx, topic, key string, m consumer.Message) (sequence.Number, error) {
	return outgoing.Append(ctx, sqlTxConn{s.d, tx}, topic, key, outgoing.Message(m))
}

// Transition is [Store.Transition] in a transaction of the service's, or that of [InSQLTx].
func (s *SQLStore) Transition(ctx context.Context, tx *sql.Tx, machine *statemachine.Machine, key, event string,
	opts ...consumer.TransitionOption) (consumer.Move, error) {
	return transition.Request{Machine: machine, Key: key, Event: event, Options: opts, At: time.Now()}.Do(ctx, sqlTxConn{s.d, tx})
}

// sqlTxConn is a store.Conn inside a caller's *sql.Tx.
type sqlTxConn struct {
	d  *driver
	tx *sql.Tx
}

func (c sqlTxConn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return sqltx.Affected(c.tx.ExecContext(ctx, c.d.render(query), c.d.text.args(args)...))
}

func (c sqlTxConn) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	rows, err := c.tx.QueryContext(ctx, c.d.render(query), c.d.text.args(args)...)
	if err != nil {
		return err
	}
	return sqltx.EachRow(rows, func(r store.Row) error { return each(c.d.text.restoring(r)) })
}

func (c sqlTxConn) Run(ctx context.Context, sets ...*store.Set) error {
	errand := &setsErrand{d: c.d, sets: sets}
	_, err := c.tx.ExecContext(ctx, "", errand)
	switch {
	case errand.err != nil:
		return errand.err
	case !errand.ran && err != nil && ctx.Err() == nil && !errors.Is(err, sql.ErrTxDone) && !errors.Is(err, errNeedsOwnTx):
		return fmt.Errorf("%w; if the transaction's DB is not on pgx's driver, %w", err, errOtherDriver)
	}
	return err
}

// setsErrand runs sets on the connection under a *sql.Tx, which has no way to reach
// it. pgx hands the connection to an argument that offers to rewrite its query, and
// all that while database/sql keeps the transaction from ending.
type setsErrand struct {
	d    *driver
	sets []*store.Set
	ran  bool
	err  error
}

func (e *setsErrand) RewriteQuery(ctx context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	e.ran, e.err = true, e.d.run(ctx, conn, e.sets)
	return "", nil, e.err
}
