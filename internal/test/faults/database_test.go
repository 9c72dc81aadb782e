package faults

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

func execAt(t *testing.T, url, sql string) {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), url)
	check(t, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(context.Background(), sql)
	check(t, err)
}

func TestAnyTextIsKeptInAnyEncoding(t *testing.T) {
	const declared, state, cause = "pay😀é", "bezählt✓", "refusé 🚫 \x1a000041"
	t.Parallel()
	for _, encodings := range []string{"EUC_JP", "EUC_JP UTF8", "LATIN1", "LATIN1 UTF8", "SQL_ASCII", "WIN1252 UTF8", "UTF8 SJIS"} {
		t.Run(encodings, func(t *testing.T) {
			t.Parallel()
			server, client, _ := strings.Cut(encodings, " ")
			first, name := testenv.PostgresURL(t), testenv.UniqueName("encoded")
			execAt(t, first, "CREATE DATABASE "+name+" TEMPLATE template0 LOCALE 'C' ENCODING "+server)
			t.Cleanup(func() { execAt(t, first, "DROP DATABASE "+name+" WITH (FORCE)") })
			url := first + "&dbname=" + name
			if client != "" {
				url += "&client_encoding=" + client
			}
			service := admintest.Service{TB: t, Store: admintest.Postgres(t, url), Machine: admintest.Orders()}
			service.Machine.Transitions = append(service.Machine.Transitions,
				statemachine.Transition{Event: declared, From: []string{"created"}, To: state})
			service.Handlers = map[string]consumer.Handler{"edit": func(context.Context, consumer.Event, *consumer.Write) error {
				return consumer.Reject(errors.New(cause))
			}}
			service.Send("parked😀", "2:"+declared)
			service.Send("parked😀", "1:create")
			service.Send("odd", "1:create 2:edit 3:unknown😀")

			a, err := admin.New(service.Store, service.Machine)
			check(t, err)
			entity, err := a.Entity(t.Context(), "parked😀")
			check(t, err)
			equal(t, "the state", state, entity.State)
			var rejected strings.Builder
			check(t, a.Export(t.Context(), "rejected", &rejected))
			if want, _ := json.Marshal(cause); !strings.Contains(rejected.String(), string(want)) {
				t.Errorf("%s is not among the rejected events: %s", want, &rejected)
			}
		})
	}
}

func TestSchemasOwnerMigratesWithoutRightsOnTheDatabase(t *testing.T) {
	t.Parallel()
	url, owner, user := testenv.PostgresURL(t), testenv.UniqueName("owner"), testenv.UniqueName("user")
	const schema = `"it's $$ ours"`
	option := pgstore.Schema(strings.Trim(schema, `"`))
	execAt(t, url, "CREATE ROLE "+owner+"; CREATE ROLE "+user+"; CREATE SCHEMA "+schema+" AUTHORIZATION "+owner)
	t.Cleanup(func() { execAt(t, url, "DROP OWNED BY "+owner+", "+user+" CASCADE; DROP ROLE "+owner+", "+user) })
	migrateAs := func(role string) {
		pool, err := pgxpool.New(t.Context(), url+"&role="+role)
		check(t, err)
		defer pool.Close()
		check(t, pgstore.Migrate(t.Context(), pool, option))
		_, err = pgstore.New(t.Context(), pool, option)
		check(t, err)
	}
	migrateAs(owner)
	// With nothing to migrate, reading is enough.
	execAt(t, url, "GRANT USAGE ON SCHEMA "+schema+" TO "+user+"; GRANT SELECT ON ALL TABLES IN SCHEMA "+schema+" TO "+user)
	migrateAs(user)
}
