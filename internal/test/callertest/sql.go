package callertest

import (
	"context"
	"database/sql"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/test/testenv"
)

// SQL is an empty store of a service that uses database/sql.
type SQL struct {
	Store DB
	DB    *sql.DB
	InTx  func(*consumer.Write, func(context.Context, *sql.Tx) error)
}

// EachSQL runs test on every store that lends a *sql.Tx.
func EachSQL(t *testing.T, test func(*testing.T, SQL)) {
	t.Run("sqlite", func(t *testing.T) {
		db := SQLite(t)
		test(t, SQL{db, db.Store.(*sqlitestore.Store).DB(), sqlitestore.InTx})
	})
	t.Run("postgres", func(t *testing.T) { test(t, PostgresSQL(t, PostgresURL(t))) })
	t.Run("mysql", func(t *testing.T) {
		db := MySQL(t, testenv.MySQLURL(t))
		test(t, SQL{db, db.Store.(*mysqlstore.Store).DB(), mysqlstore.InTx})
	})
}

// PostgresSQL is [Postgres] through database/sql.
func PostgresSQL(tb testing.TB, url string) SQL {
	ctx, schema := context.Background(), pgstore.Schema(ownSchema)
	db, err := sql.Open("pgx", url)
	testenv.Check(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(8)
	testenv.Check(tb, pgstore.MigrateSQL(ctx, db, schema))
	s, err := pgstore.NewSQL(ctx, db, schema)
	testenv.Check(tb, err)
	return SQL{DB: db, InTx: pgstore.InSQLTx, Store: DB{Store: s, Begin: func() (*Tx, error) {
		tx, err := db.BeginTx(ctx, nil)
		return newTx(ctx, s, tx, tx.Commit, tx.Rollback), err
	}}}
}
