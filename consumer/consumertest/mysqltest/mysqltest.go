// Package mysqltest gives a test a MySQL or MariaDB store of its own, for handlers
// that use InTx or that database's SQL.
//
//	h := consumertest.LoadOn(t, "inorder.yaml", mysqltest.Store(t, os.Getenv("TEST_MYSQL")))
//
// Each store is in a new database, which is dropped when its test ends, so tests may run
// in parallel. The URL's user needs all rights on the databases inorder_test_%, and its
// own database is left alone.
package mysqltest

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/mysqlstore"
)

// patience is for making or dropping a database.
const patience = time.Minute

// Store returns a migrated store on the server at a URL that [mysqlstore.OpenDB] takes.
func Store(tb testing.TB, address string) *mysqlstore.Store {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("mysqltest: %v", err)
		}
	}
	name := "inorder_test_" + strings.ToLower(rand.Text())
	check(run(address, "CREATE DATABASE "+name))
	tb.Cleanup(func() { check(run(address, "DROP DATABASE "+name)) })
	u, _ := url.Parse(address) // run has parsed it
	u.Path = "/" + name
	db, err := mysqlstore.OpenDB(u.String())
	check(err)
	tb.Cleanup(func() { check(db.Close()) })
	check(mysqlstore.Migrate(tb.Context(), db))
	s, err := mysqlstore.New(tb.Context(), db)
	check(err)
	return s
}

func run(address, statement string) error {
	db, err := mysqlstore.OpenDB(address)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}
