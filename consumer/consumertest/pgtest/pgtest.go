// Package pgtest gives a test a Postgres store of its own, for handlers that use
// InTx or SQL that only Postgres has.
//
//	h := consumertest.LoadOn(t, "inorder.yaml", pgtest.Store(t, os.Getenv("TEST_POSTGRES")))
//
// Each store is in a new database, which is dropped when its test ends, so tests may
// run in parallel. The URL's role needs CREATEDB, and its own database is left alone.
package pgtest

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/consumer/pgstore"
)

// patience is for making or dropping a database.
const patience = time.Minute

// Store returns a migrated store on pgx's pool, on the server at url.
func Store(tb testing.TB, url string, opts ...pgstore.Option) *pgstore.Store {
	tb.Helper()
	pool, err := pgxpool.NewWithConfig(context.Background(), newDatabase(tb, url))
	check(tb, err)
	tb.Cleanup(pool.Close)
	check(tb, pgstore.Migrate(tb.Context(), pool, opts...))
	s, err := pgstore.New(tb.Context(), pool, opts...)
	check(tb, err)
	return s
}

// SQLStore is [Store] on a *sql.DB.
func SQLStore(tb testing.TB, url string, opts ...pgstore.Option) *pgstore.SQLStore {
	tb.Helper()
	db := stdlib.OpenDB(*newDatabase(tb, url).ConnConfig)
	tb.Cleanup(func() { check(tb, db.Close()) })
	check(tb, pgstore.MigrateSQL(tb.Context(), db, opts...))
	s, err := pgstore.NewSQL(tb.Context(), db, opts...)
	check(tb, err)
	return s
}

func newDatabase(tb testing.TB, url string) *pgxpool.Config {
	tb.Helper()
	if url == "" {
		tb.Fatal("pgtest: the URL is empty; give one such as postgres://user:password@localhost/postgres")
	}
	cfg, err := pgxpool.ParseConfig(url)
	check(tb, err)
	server, name := cfg.ConnConfig.Copy(), "inorder_test_"+strings.ToLower(rand.Text())
	check(tb, run(server, "CREATE DATABASE "+name))
	tb.Cleanup(func() { check(tb, run(server, "DROP DATABASE "+name+" WITH (FORCE)")) })
	cfg.ConnConfig.Database = name
	return cfg
}

func run(server *pgx.ConnConfig, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("pgtest: %v", err)
	}
}
