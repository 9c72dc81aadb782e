package faults

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/testenv"
)

func withoutPreparedStatements(s *setup) { s.url += "&default_query_exec_mode=cache_describe" }

func withOneConnection(s *setup) { s.pool = func(c *pgxpool.Config) { c.MaxConns = 1 } }

// everyKindOfWrite puts a consumer through each of the store's protocols.
func everyKindOfWrite(w *world) {
	w.t.Helper()
	w.unharmed(w.among()...)
	w.on("A1", execs(insertNote, "bad"))
	w.on("B1", stage(func(w *consumer.Write) { w.ExecOne("DELETE FROM stock WHERE item = $1", "unknown") }))
	w.on("C1", inTx(func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insertNote, "good")
		return err
	}))
	w.unharmed(w.among("A1", "B1", "C1")...)
	w.journal.send("C3", "C2", "C2")
	w.applied("C", "1 2 3")
	w.await("1 exec_one", rejectedOf, "B")
	w.parked("A", "retry", "notes_note_check")
	w.on("A1", nil)
	w.applied("A", "1")
	w.want(1, "SELECT count(*) FROM notes")
}

func TestPoolOfOneConnection(t *testing.T) {
	w := newWorld(t)
	w.start(withOneConnection)
	everyKindOfWrite(w)
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	w := newWorld(t)
	bouncer := testenv.NewPgBouncer(t, w.url)
	w.start(func(s *setup) { s.url = bouncer.URL }, withoutPreparedStatements)
	everyKindOfWrite(w)
}

func TestSettingsLeakIntoNeitherHandlersNorThePool(t *testing.T) {
	const (
		settings = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings"
		planner  = settings + " WHERE category LIKE 'Query Tuning%'"
	)
	w := newWorld(t)
	w.exec("CREATE TABLE seen (settings text)")
	sees := stage(func(w *consumer.Write) {
		w.Exec("INSERT INTO seen " + planner)
		pgstore.InTx(w, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO seen "+planner)
			return err
		})
	})
	w.on("S1", sees)
	w.on("S2", sees)
	var wantPlanner, wantAll, gotAll string
	m := w.start(func(s *setup) {
		s.pool = func(c *pgxpool.Config) {
			c.MaxConns = 1
			c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
				_, err := conn.Exec(ctx, `LOAD 'plpgsql'; SET enable_hashjoin = off; SET enable_nestloop = off;
					SET jit = off; SET plan_cache_mode = force_custom_plan; SET statement_timeout = '77s'`)
				return err
			}
		}
	})
	own := w.pool(w.url, func(c *pgxpool.Config) { c.AfterConnect = m.pool.Config().AfterConnect })
	check(t, own.QueryRow(t.Context(), "SELECT ("+planner+"), ("+settings+")").Scan(&wantPlanner, &wantAll))

	w.journal.send("S1")
	w.landed("S1")
	everyKindOfWrite(w)
	w.on("D1", execs(insertNote, "bad"))
	w.unharmed(w.among("D1", "S2")...)
	w.landed("S2")
	w.want(wantPlanner, "SELECT string_agg(DISTINCT settings, E'\\n') FROM seen")
	check(t, m.pool.QueryRow(t.Context(), settings).Scan(&gotAll))
	equal(t, "the pool's settings", wantAll, gotAll)
}

func TestLostCommitReplyRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	proxy, url := testenv.ProxyURL(t, w.url)
	w.start(func(s *setup) { s.url = url })
	w.on("A1", execs(insertNote, "lose the reply"))
	dropped := proxy.DropReply("lose the reply")
	w.journal.send("A1", "A2")
	receive(t, "the commit", dropped)
	w.unharmed("A1", "A2")

	w.on("B1", execs(insertNote, "lose another"))
	dropped = proxy.DropReply("lose another")
	crowd := w.among("B1")
	receive(t, "the commit", dropped)
	w.unharmed(append(crowd, "B1")...)
	w.want(2, "SELECT count(*) FROM notes")
	w.want(0, "SELECT count(*) FROM inorder_violations")
}
