package faults

import (
	"context"
	"database/sql"
	"flag"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/testenv"
)

// Both kinds of pool commit through the same code, so the tests here are about what
// differs: how connections are had, and what a *sql.Tx may do.
var allSQL = flag.Bool("sql", false, "put the consumers of other tests on a *sql.DB too; those about pgx's pool then fail")

func throughSQL(s *setup) { s.sql = true }

// sqlStore has a *sql.DB with the settings of a pool.
func (w *world) sqlStore(cfg *pgxpool.Config) *pgstore.SQLStore {
	var options []stdlib.OptionOpenDB
	if cfg.AfterConnect != nil {
		options = append(options, stdlib.OptionAfterConnect(cfg.AfterConnect))
	}
	db := stdlib.OpenDB(*cfg.ConnConfig, options...)
	w.t.Cleanup(func() { _ = db.Close() }) // its server may be gone
	db.SetMaxOpenConns(int(cfg.MaxConns))
	s, err := pgstore.NewSQL(w.t.Context(), db)
	check(w.t, err)
	return s
}

func inSQLTx(fn func(context.Context, *sql.Tx) error) consumer.Handler {
	return stage(func(w *consumer.Write) { pgstore.InSQLTx(w, fn) })
}

// heedless runs statements, and takes no notice of their errors.
func heedless(statements ...string) consumer.Handler {
	return inSQLTx(func(ctx context.Context, tx *sql.Tx) error {
		for _, statement := range statements {
			_, _ = tx.ExecContext(ctx, statement)
		}
		return nil
	})
}

func TestEveryKindOfWriteThroughSQL(t *testing.T) {
	t.Parallel()
	t.Run("one connection", func(t *testing.T) {
		w := newWorld(t)
		w.start(throughSQL, withOneConnection)
		everyKindOfWrite(w)
	})
	t.Run("PgBouncer", func(t *testing.T) {
		w := newWorld(t)
		bouncer := testenv.NewPgBouncer(t, w.url)
		w.start(throughSQL, func(s *setup) { s.url = bouncer.URL }, withoutPreparedStatements)
		everyKindOfWrite(w)
	})
}

func TestSQLTxCostsOnlyItsEvent(t *testing.T) {
	const good = "INSERT INTO notes VALUES ('good')"
	culprits := map[string]culprit{
		"commit-":    {heedless(good, "SELECT 1; COMMIT; BEGIN"), "retry", "end a transaction"},
		"swallowed-": {heedless(good, "SELECT 1/0"), "retry", "transaction failed"},
		"ours-":      {heedless(good, "SAVEPOINT InOrder"), "retry", "end a transaction"},
		"undoes-":    {heedless(good, "ROLLBACK TO left_open"), "retry", "end a transaction"},
		"quoted-":    {heedless(good, `SAVEPOINT "Left_open"`, "RELEASE Left_open"), "retry", "end a transaction"},
		"killed-":    {heedless(good, "SELECT pg_terminate_backend(pg_backend_pid())"), "retry", ""},
		"prepared-": {inSQLTx(func(ctx context.Context, tx *sql.Tx) error {
			stmt, err := tx.PrepareContext(ctx, "COMMIT")
			if err == nil {
				_, err = stmt.ExecContext(ctx)
			}
			return err
		}), "retry", "end a transaction"},
		// The world's own statement has this text, and stays prepared.
		"shares-": {inSQLTx(func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.PrepareContext(ctx, insertEffect)
			return err
		}), "applied", ""},
	}
	w := newWorld(t)
	w.start(throughSQL)
	w.on("*", heedless("SAVEPOINT left_open"))
	var events []string
	for key, c := range culprits {
		w.on(key+"1", c.handler)
		events = append(events, key+"1")
	}
	w.landed(w.among(events...)...)
	for key, c := range culprits {
		c.verify(w, key)
	}
	w.want(0, "SELECT count(*) FROM notes")
}

func TestSettingInSQLTxReachesOnlyItsEvent(t *testing.T) {
	const sees = "INSERT INTO notes VALUES (current_setting('app.tenant', true))"
	w := newWorld(t)
	w.on("*", heedless(sees))
	w.on("A1", heedless("SET LOCAL app.tenant = 'mine'", sees))
	w.on("B1", heedless("SET app.tenant = 'mine'", sees))
	w.start(throughSQL, withOneConnection)
	w.unharmed(append(w.among("A1", "B1"), "A1", "B1")...)
	w.unharmed(w.among()...)
	w.want(2, "SELECT count(*) FROM notes WHERE note = 'mine'")
}

func TestSQLTxOnAPoolSaysWhatToDo(t *testing.T) {
	w := newWorld(t)
	w.on("A1", heedless())
	w.start(func(s *setup) { s.sql = false })
	w.journal.send("A1")
	w.parked("A", "retry", "pgstore.NewSQL")

	db := stdlib.OpenDBFromPool(w.db)
	defer db.Close()
	s, err := pgstore.NewSQL(t.Context(), db)
	check(t, err)
	w.start(func(set *setup) { set.Store = s })
	w.applied("A", "1")
}

func TestSQLStoreGivesItsConnectionsBack(t *testing.T) {
	w := newWorld(t)
	s := w.sqlStore(w.db.Config())
	m := w.start(func(set *setup) { set.Store = s })
	w.unharmed(w.among()...)
	m.stop()
	eventually(t, "connections in use", 0, func() int { return s.DB().Stats().InUse })
}

func TestSQLStoreDropsReadOnlyConnections(t *testing.T) {
	w, pair, _ := pairWorld(t, oneAddress, throughSQL)
	meetsTheStandby(w, pair)
}

func TestSQLStoreLeavesAHungHost(t *testing.T) {
	w, pair, _ := pairWorld(t, func(pair *testenv.PostgresPair) string {
		return bothHosts(pair) + "&target_session_attrs=read-write&connect_timeout=2"
	}, throughSQL)
	pair.Front.Stall()
	defer pair.Front.Refuse()
	promote(t, pair)
	goesOn(w)
}

func TestSQLStoreRefusesHostsThatItCouldNotChooseAmong(t *testing.T) {
	t.Parallel()
	cfg, err := pgx.ParseConfig(testenv.PostgresURL(t))
	check(t, err)
	cfg.Fallbacks = append(cfg.Fallbacks, &pgconn.FallbackConfig{Host: t.TempDir()}) // never reached
	db := stdlib.OpenDB(*cfg)
	defer db.Close()
	_, err = pgstore.NewSQL(t.Context(), db)
	if err == nil || !strings.Contains(err.Error(), "target_session_attrs") {
		t.Fatalf("got %v", err)
	}
}
