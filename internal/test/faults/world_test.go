package faults

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

// stuck is how long a test waits for something that is going to happen.
var stuck = flag.Duration("stuck", time.Minute, "how long to wait for a result")

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) != "" {
		runChild()
	}
	// These tests mostly wait for timers, not for a CPU.
	_ = flag.Set("test.parallel", "12")
	testenv.Main(m)
}

var check = testenv.Check

// world is a database and the consumers that write to it. Every handler inserts
// its event into the table effects, and then does what on has scripted.
type world struct {
	t   *testing.T
	url string
	// db is the outside observer's pool, or in a test whose name begins with TestMySQL, mysql is.
	db      *pgxpool.Pool
	mysql   *mysqlSide
	machine config.Machine
	journal *journal
	source  func() stream.Source

	mu      sync.Mutex
	scripts map[string]consumer.Handler
	runs    map[string]int
	crowds  int
}

func orders(topic string) config.Machine {
	return config.Machine{Name: "order", Topics: []string{topic}, Initial: "open", Transitions: []statemachine.Transition{
		{Event: "change", From: []string{"open"}, To: "open"},
		{Event: "cancel", From: []string{"open"}, To: "cancelled"},
	}}
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	if onMySQL(t) {
		return worldAt(t, testenv.MySQLURL(t))
	}
	return worldAt(t, testenv.MigratedPostgresURL(t, ""))
}

// mortal is a database server.
type mortal interface {
	Stop() error
	Kill() error
	Start() error
	Snapshot() (string, error)
	Restore(string) error
}

// newMortalWorld is newPrivateWorld on either store.
func newMortalWorld(t *testing.T) (*world, mortal) {
	if !onMySQL(t) {
		return newPrivateWorld(t)
	}
	t.Parallel()
	server := testenv.NewMySQL(t)
	return worldAt(t, server.URL), server
}

// newPrivateWorld has a server of its own, to stop or restore.
func newPrivateWorld(t *testing.T) (*world, *testenv.Postgres) {
	t.Parallel()
	pg := testenv.NewPostgres(t, "fsync=off")
	return worldAt(t, pg.URL), pg
}

func worldAt(t *testing.T, url string) *world {
	w := &world{t: t, url: url, machine: orders("orders"), journal: newJournal(),
		scripts: map[string]consumer.Handler{}, runs: map[string]int{}}
	w.source = func() stream.Source { return w.journal }
	if testenv.IsMySQL(url) {
		w.mysql = newMySQLSide(t, url)
	} else {
		w.db = w.pool(url, func(*pgxpool.Config) {})
		check(t, pgstore.Migrate(t.Context(), w.db))
	}
	w.exec(`CREATE TABLE effects (id bigserial, key text, seq bigint);
		CREATE TABLE notes (note text CHECK (note <> 'bad'));
		CREATE TABLE stock (item text PRIMARY KEY, n int);
		INSERT INTO stock VALUES ('gone', 0), ('plenty', 1000000)`)
	return w
}

// store returns the outside observer's.
func (w *world) store() consumer.Store {
	if w.mysql != nil {
		return w.mysql.Store
	}
	s, err := pgstore.New(w.t.Context(), w.db)
	check(w.t, err)
	return s
}

func (w *world) pool(url string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	cfg, err := pgxpool.ParseConfig(url)
	check(w.t, err)
	cfg.MaxConns = 4
	adjust(cfg)
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	check(w.t, err)
	w.t.Cleanup(pool.Close)
	return pool
}

// on scripts the handler of an event such as "A1", or with "*" of all others.
func (w *world) on(name string, h consumer.Handler) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scripts[name] = h
}

// stage makes a handler of a function that only stages.
func stage(fn func(*consumer.Write)) consumer.Handler {
	return func(_ context.Context, _ consumer.Event, w *consumer.Write) error {
		fn(w)
		return nil
	}
}

func execs(sql string, args ...any) consumer.Handler {
	return stage(func(w *consumer.Write) { w.Exec(sql, args...) })
}

func inTx(fn func(context.Context, pgx.Tx) error) consumer.Handler {
	return stage(func(w *consumer.Write) { pgstore.InTx(w, fn) })
}

const (
	insertEffect = "INSERT INTO effects (key, seq) VALUES ($1, $2)"
	insertNote   = "INSERT INTO notes VALUES ($1)"
)

func (w *world) handle(ctx context.Context, e consumer.Event, write *consumer.Write) error {
	name := fmt.Sprint(e.Key, int64(e.Seq))
	w.mu.Lock()
	w.runs[name]++
	script, ok := w.scripts[name]
	if !ok {
		script = w.scripts["*"]
	}
	w.mu.Unlock()
	write.Exec(insertEffect, e.Key, int64(e.Seq))
	if script == nil {
		return nil
	}
	return script(ctx, e, write)
}

// member is one consumer.
type member struct {
	*consumer.Consumer
	t      *testing.T
	pool   *pgxpool.Pool
	db     *sql.DB // in its place, on MySQL
	cancel func()
	done   chan struct{}
	err    error
}

// setup is what a test may change about a member.
type setup struct {
	consumer.Config
	url        string
	pool       func(*pgxpool.Config)
	sql        bool // through a *sql.DB with the pool's settings
	noHandlers bool
	register   func(*consumer.Consumer)
}

func (w *world) start(options ...func(*setup)) *member {
	s := setup{url: w.url, sql: *allSQL, pool: func(*pgxpool.Config) {}, Config: consumer.Config{
		Machines: []config.Machine{w.machine}, Source: w.source(), RetryMax: time.Second,
		Logger: slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	}}
	for _, option := range options {
		option(&s)
	}
	m := &member{t: w.t, done: make(chan struct{})}
	if w.mysql != nil {
		own := testenv.MySQLStore(w.t, s.url)
		s.Store, m.db = testenv.Portable(own), own.DB()
	} else {
		m.pool = w.pool(s.url, s.pool)
	}
	var err error
	switch {
	case s.Store != nil:
	case s.sql:
		s.Store = w.sqlStore(m.pool.Config())
	default:
		s.Store, err = pgstore.New(w.t.Context(), m.pool)
		check(w.t, err)
	}
	m.Consumer, err = consumer.New(s.Config)
	check(w.t, err)
	if !s.noHandlers {
		m.Handle("order", "change", w.handle)
		m.Handle("order", "cancel", w.handle)
	}
	if s.register != nil {
		s.register(m.Consumer)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	m.cancel = cancel
	go func() {
		defer close(m.done)
		m.err = m.Run(ctx)
	}()
	w.t.Cleanup(func() { <-m.done })
	return m
}

func (m *member) result() error {
	m.t.Helper()
	receive(m.t, "Run to return", m.done)
	return m.err
}

func (m *member) stop() {
	m.t.Helper()
	m.cancel()
	check(m.t, m.result())
}

func (m *member) counts() consumer.Counts { return m.Stats().Machines["order"] }

// record makes an event such as "A1", or "A3 cancel".
func record(event string) stream.Record {
	name, kind, _ := strings.Cut(event, " ")
	if kind == "" {
		kind = "change"
	}
	key := strings.TrimRight(name, "0123456789")
	return stream.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"seq": %s, "type": %q}`, name[len(key):], kind)}
}

// crowd names the first events of n new entities.
func (w *world) crowd(n int) []string {
	w.crowds++
	names := make([]string, n)
	for i := range names {
		names[i] = "crowd" + strconv.Itoa(w.crowds) + "-" + strconv.Itoa(i) + "-1"
	}
	return names
}

// among sends events in the middle of a crowd, which it returns. No handler
// returns before all have started, so they share commits.
func (w *world) among(events ...string) []string {
	crowd := w.crowd(120)
	all := append(append(crowd[:60:60], events...), crowd[60:]...)
	w.together(all)
	w.journal.send(all...)
	return crowd
}

func (w *world) together(events []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiting, ready := len(events), make(chan struct{})
	for _, name := range events {
		script, ok := w.scripts[name]
		if !ok {
			script = w.scripts["*"]
		}
		arrive := sync.OnceFunc(func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if waiting--; waiting == 0 {
				close(ready)
			}
		})
		w.scripts[name] = func(ctx context.Context, e consumer.Event, write *consumer.Write) error {
			arrive()
			if err := wait(ctx, ready); err != nil || script == nil {
				return err
			}
			return script(ctx, e, write)
		}
	}
}

func wait(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
