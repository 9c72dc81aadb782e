// Package callertest gives tests any store as a service uses it: through
// transactions of its own.
package callertest

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// DB is an empty store.
type DB struct {
	Store consumer.Store
	// Begin may be called from any goroutine.
	Begin func() (*Tx, error)
}

// Tx is a caller's transaction.
type Tx struct {
	Append           func(topic, key string, m consumer.Message) (sequence.Number, error)
	Transition       func(m *statemachine.Machine, key, event string, opts ...consumer.TransitionOption) (consumer.Move, error)
	Commit, Rollback func() error
}

// Do commits what fn does, unless it fails.
func (db DB) Do(fn func(*Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only if the transaction has ended
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Each runs test on every store.
func Each(t *testing.T, test func(*testing.T, DB)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t, PostgresURL(t))) })
	t.Run("mysql", func(t *testing.T) { test(t, MySQL(t, testenv.MySQLURL(t))) })
	t.Run("postgres-sql", func(t *testing.T) { test(t, PostgresSQL(t, PostgresURL(t)).Store) })
}

// SQLite opens a new file.
func SQLite(tb testing.TB) DB {
	ctx := tb.Context()
	s, err := sqlitestore.Open(ctx, testenv.SQLiteFile(tb, "test.db"))
	testenv.Check(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	return DB{Store: s, Begin: func() (*Tx, error) {
		tx, err := s.DB().BeginTx(ctx, nil)
		return newTx(ctx, s, tx, tx.Commit, tx.Rollback), err
	}}
}

const ownSchema = "Our Events"

// PostgresURL returns a new database in which [Postgres] has nothing left to migrate.
func PostgresURL(tb testing.TB) string { return testenv.MigratedPostgresURL(tb, ownSchema) }

// Postgres migrates the database at url, in a schema of its own.
func Postgres(tb testing.TB, url string) DB { return postgres(tb, url, pgstore.Schema(ownSchema)) }

// OnPostgres is [Postgres] in the default schema.
func OnPostgres(tb testing.TB, url string) DB { return postgres(tb, url, pgstore.Schema("")) }

func postgres(tb testing.TB, url string, schema pgstore.Option) DB {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, url)
	testenv.Check(tb, err)
	tb.Cleanup(pool.Close)
	testenv.Check(tb, pgstore.Migrate(ctx, pool, schema))
	s, err := pgstore.New(ctx, pool, schema)
	testenv.Check(tb, err)
	return DB{Store: s, Begin: func() (*Tx, error) {
		tx, err := pool.Begin(ctx)
		return newTx(ctx, s, tx, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }), err
	}}
}

// MySQL migrates the database at url. Its transactions are REPEATABLE READ, as by default.
func MySQL(tb testing.TB, url string) DB {
	s := testenv.MySQLStore(tb, url)
	return DB{Store: s, Begin: func() (*Tx, error) {
		tx, err := s.DB().BeginTx(tb.Context(), nil)
		return newTx(tb.Context(), s, tx, tx.Commit, tx.Rollback), err
	}}
}

type caller[T any] interface {
	Append(context.Context, T, string, string, consumer.Message) (sequence.Number, error)
	Transition(context.Context, T, *statemachine.Machine, string, string, ...consumer.TransitionOption) (consumer.Move, error)
}

func newTx[T any](ctx context.Context, s caller[T], tx T, commit, rollback func() error) *Tx {
	return &Tx{
		Commit: commit, Rollback: rollback,
		Append: func(topic, key string, m consumer.Message) (sequence.Number, error) {
			return s.Append(ctx, tx, topic, key, m)
		},
		Transition: func(m *statemachine.Machine, key, event string, opts ...consumer.TransitionOption) (consumer.Move, error) {
			return s.Transition(ctx, tx, m, key, event, opts...)
		},
	}
}
