package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	crowd = 60
	odd   = "order-30"
)

func open(t *testing.T, path string) *sqlitestore.Store {
	t.Helper()
	s, err := sqlitestore.Open(t.Context(), path)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, s.Close()) })
	_, err = s.DB().ExecContext(t.Context(), `CREATE TABLE IF NOT EXISTS effects (key text);
		CREATE TABLE IF NOT EXISTS parents (id integer PRIMARY KEY);
		CREATE TABLE IF NOT EXISTS children (parent REFERENCES parents DEFERRABLE INITIALLY DEFERRED)`)
	testenv.Check(t, err)
	return s
}

func want(t *testing.T, s *sqlitestore.Store, want any, query string) {
	t.Helper()
	var got string
	testenv.Check(t, s.DB().QueryRowContext(t.Context(), query).Scan(&got))
	if got != fmt.Sprint(want) {
		t.Errorf("%s: got %s, want %v", query, got, want)
	}
}

// create consumes the first event of a crowd of orders. Each inserts its key
// into effects, and then does what more does.
func create(t *testing.T, s *sqlitestore.Store, more consumer.Handler) {
	t.Helper()
	service := admintest.Service{TB: t, Store: s, Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
		"create": func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			w.Exec("INSERT INTO effects VALUES ($1)", e.Key)
			return more(ctx, e, w)
		},
	}}
	var records []stream.Record
	for i := range crowd {
		records = append(records, service.Records(fmt.Sprint("order-", i), "1:create")...)
	}
	service.Consume(records...)
}

func execs(query string) func(*sqlitestore.Store, *consumer.Write) {
	return func(_ *sqlitestore.Store, w *consumer.Write) { w.Exec(query) }
}

func calls(fn func(context.Context, *sqlitestore.Store, *sql.Tx) error) func(*sqlitestore.Store, *consumer.Write) {
	return func(s *sqlitestore.Store, w *consumer.Write) {
		sqlitestore.InTx(w, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, s, tx) })
	}
}

func TestMistakeCostsOnlyItsEvent(t *testing.T) {
	for name, mistake := range map[string]func(*sqlitestore.Store, *consumer.Write){
		"COMMIT in a script":   execs("INSERT INTO parents VALUES (1); COMMIT"),
		"ROLLBACK in a script": execs("INSERT INTO parents VALUES (1); ROLLBACK"),
		"ROLLBACK and BEGIN":   execs("INSERT INTO parents VALUES (1); ROLLBACK; BEGIN"),
		"OR ROLLBACK":          execs("INSERT OR ROLLBACK INTO parents VALUES (1), (1)"),
		"deferred foreign key": execs("INSERT INTO children VALUES (7)"),
		"PRAGMA":               execs("PRAGMA query_only = ON"),
		"PRAGMA in InTx": calls(func(ctx context.Context, _ *sqlitestore.Store, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "PRAGMA ignore_check_constraints(1)")
			return err
		}),
		"ATTACH":                execs("ATTACH ':memory:' AS other"),
		"the store's savepoint": execs("INSERT INTO parents VALUES (1); SAVEPOINT inorder; SELECT nonsense"),
		"InTx rolls back":       calls(func(_ context.Context, _ *sqlitestore.Store, tx *sql.Tx) error { return tx.Rollback() }),
		"InTx writes outside its transaction": calls(func(ctx context.Context, s *sqlitestore.Store, _ *sql.Tx) error {
			conn, err := s.DB().Conn(ctx)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			_, err = conn.ExecContext(ctx, "PRAGMA busy_timeout = 1; INSERT INTO parents VALUES (1)")
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, filepath.Join(t.TempDir(), "shop.db"))
			var started sync.WaitGroup // so that the events share commits
			var seen sync.Map
			started.Add(crowd)
			create(t, s, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				if _, again := seen.LoadOrStore(e.Key, true); again {
					t.Errorf("the handler of %s ran again", e.Key)
					return nil
				}
				started.Done()
				if started.Wait(); e.Key == odd {
					mistake(s, w)
				}
				return nil
			})
			want(t, s, fmt.Sprint(crowd-1, crowd-1), "SELECT count(*) || ' ' || count(DISTINCT key) FROM effects")
			want(t, s, crowd-1, "SELECT count(*) FROM inorder_entities WHERE seq = 1")
			want(t, s, 0, "SELECT count(*) FROM parents")
			want(t, s, odd+" retry", "SELECT coalesce(group_concat(CAST(key AS text) || ' ' || kind), '') FROM inorder_waits")
		})
	}
}

func TestScriptsAndReturningCommitWithTheirEvent(t *testing.T) {
	s := open(t, sqlitestore.Memory)
	create(t, s, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec("INSERT INTO children VALUES (1); INSERT OR IGNORE INTO parents VALUES (1)")
		w.Exec("PRAGMA table_info(effects); SAVEPOINT mine; DELETE FROM children; ROLLBACK TO mine; RELEASE mine")
		w.ExecOne("UPDATE effects SET key = upper(key) WHERE key = $1 AND key <> $2 RETURNING key", e.Key, odd)
		return nil
	})
	want(t, s, crowd-1, "SELECT count(*) FROM children")
	want(t, s, crowd-1, "SELECT count(*) FROM effects WHERE key GLOB 'ORDER-*'")
	want(t, s, odd+" exec_one", "SELECT group_concat(CAST(key AS text) || ' ' || reason) FROM inorder_rejected")
}

func TestSavepointOfAnotherEventIsOutOfReach(t *testing.T) {
	s := open(t, sqlitestore.Memory)
	var started sync.WaitGroup
	started.Add(crowd)
	create(t, s, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		started.Done()
		if started.Wait(); strings.HasSuffix(e.Key, "9") {
			w.Exec("SELECT 1; ROLLBACK TO left_open")
		} else {
			w.Exec("SELECT 1; SAVEPOINT left_open; INSERT INTO parents VALUES (NULL)")
		}
		return nil
	})
	want(t, s, crowd-crowd/10, "SELECT count(*) FROM parents")
	want(t, s, crowd-crowd/10, "SELECT count(*) FROM effects")
}

func TestConsumerNeedsNoneOfTheServicesConnections(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "shop.db"))
	var held []*sql.Conn
	for range s.DB().Stats().MaxOpenConnections {
		conn, err := s.DB().Conn(t.Context())
		testenv.Check(t, err)
		held = append(held, conn)
	}
	create(t, s, func(context.Context, consumer.Event, *consumer.Write) error { return nil })
	for _, conn := range held {
		testenv.Check(t, conn.Close())
	}
	want(t, s, crowd, "SELECT count(*) FROM effects")
}

func TestStoresThatShareAFileApplyEachEventOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	stores := []*sqlitestore.Store{open(t, path), open(t, path), open(t, path)}
	var running sync.WaitGroup
	for _, s := range stores {
		running.Go(func() {
			create(t, s, func(context.Context, consumer.Event, *consumer.Write) error { return nil })
		})
	}
	running.Wait()
	want(t, stores[0], fmt.Sprint(crowd, crowd), "SELECT count(*) || ' ' || count(DISTINCT key) FROM effects")
}

// logFunc receives the lines of a log.
type logFunc func(line string)

func (f logFunc) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

// The other program writes until the store has said what it waits for.
func TestOpenWaitsForAnotherWriterAndSaysWhy(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.db")
	other, err := sql.Open("sqlite", path+"?_txlock=immediate&_pragma=journal_mode(wal)")
	testenv.Check(t, err)
	defer other.Close()
	tx, err := other.BeginTx(t.Context(), nil)
	testenv.Check(t, err)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(logFunc(func(line string) {
		if strings.Contains(line, "another program") && strings.Contains(line, "shop.db") {
			_ = tx.Commit() // it fails the second time
		}
	}), nil)))
	want(t, open(t, path), 0, "SELECT count(*) FROM effects")
}
