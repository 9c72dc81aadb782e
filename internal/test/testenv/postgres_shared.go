package testenv

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer/pgstore"
)

// templates is a server that makes its databases as copies.
type templates struct {
	*Postgres
	// strategy is the quickest way to copy that its version has.
	strategy string

	mu       sync.Mutex
	migrated map[string]string // a schema to the database that has inorder's tables in it
}

var sharedPostgres = Shared(func() (*templates, error) {
	pg, err := StartPostgres("fsync=off", "full_page_writes=off")
	if err != nil {
		return nil, err
	}
	t := &templates{Postgres: pg, migrated: map[string]string{}}
	err = queryRow(context.Background(), pg.URL,
		"SELECT CASE WHEN current_setting('server_version_num')::int < 150000 THEN '' ELSE ' STRATEGY file_copy' END", &t.strategy)
	if err != nil {
		return nil, errors.Join(err, pg.Close())
	}
	return t, nil
})

// withTables returns the name of a database that was migrated in a schema, and has no other use.
func (t *templates) withTables(schema string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name, ok := t.migrated[schema]; ok {
		return name, nil
	}
	database, _, err := createDatabase(t.URL, t.strategy)
	if err != nil {
		return "", err
	}
	name := path.Base(strings.Split(database, "?")[0])
	if err := migratePostgres(database, schema); err != nil {
		return "", err
	}
	t.migrated[schema] = name
	// A database cannot be copied while it has a session, and the pool's take a moment to end.
	return name, awaitReady(func(ctx context.Context) error {
		var idle bool
		err := queryRow(ctx, t.URL, "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = '"+name+"')", &idle)
		if err == nil && !idle {
			return errors.New("the template still has a session")
		}
		return err
	}, t.Exited())
}

func migratePostgres(database, schema string) error {
	pool, err := pgxpool.New(context.Background(), database)
	if err != nil {
		return err
	}
	defer pool.Close()
	return pgstore.Migrate(context.Background(), pool, pgstore.Schema(schema))
}

// PostgresURL returns the URL of an empty database that lasts as long as the
// test. It is on the server that INORDER_TEST_POSTGRES names by URL, or else on
// one that the package's tests share, with fsync off.
func PostgresURL(tb testing.TB) string {
	tb.Helper()
	if server := os.Getenv("INORDER_TEST_POSTGRES"); server != "" {
		return ownDatabase(tb, server, "")
	}
	pg := sharedPostgres(tb)
	return ownDatabase(tb, pg.URL, pg.strategy)
}

// MigratedPostgresURL is [PostgresURL] with inorder's tables in a schema, or with "" in the default one.
// On the shared server it is a copy, which costs a third as much as migrating.
func MigratedPostgresURL(tb testing.TB, schema string) string {
	tb.Helper()
	if os.Getenv("INORDER_TEST_POSTGRES") != "" {
		database := PostgresURL(tb)
		Check(tb, migratePostgres(database, schema))
		return database
	}
	pg := sharedPostgres(tb)
	template, err := pg.withTables(schema)
	Check(tb, err)
	return ownDatabase(tb, pg.URL, " TEMPLATE "+template+pg.strategy)
}

func ownDatabase(tb testing.TB, server, options string) string {
	tb.Helper()
	database, drop, err := createDatabase(server, options)
	Check(tb, err)
	tb.Cleanup(func() {
		if err := drop(); err != nil {
			tb.Error(err)
		}
	})
	return database
}
