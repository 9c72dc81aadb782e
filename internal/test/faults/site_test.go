package faults

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

// site is a service on any store, as its author sees it: through the public
// API and the service's own table, effects.
type site struct {
	t     *testing.T
	store consumer.Store
	db    *sql.DB
	tape  *tape
	// inTx stages fn, and lends it the store's Transition.
	inTx func(w *consumer.Write, fn func(transitionFunc) error)

	// What the next consumer to start is made of.
	machine  config.Machine
	handlers map[string]consumer.Handler
	hooks    func(*consumer.Consumer)
	tune     func(*consumer.Config)
}

type transitionFunc func(m *statemachine.Machine, key, event string) (consumer.Move, error)

// moves declares transitions such as "flag paid,shipped review".
func moves(lines ...string) (all []statemachine.Transition) {
	for _, line := range lines {
		words := strings.Fields(line)
		all = append(all, statemachine.Transition{Event: words[0], From: strings.Split(words[1], ","), To: words[2]})
	}
	return all
}

// onEachSite runs a test, under a name, on each store. Unless the run is thorough,
// a test's named cases each run on SQLite and on one of the servers, which the name picks.
func onEachSite(t *testing.T, name string, test func(*testing.T, *site)) {
	sites := map[string]func(*testing.T) *site{"sqlite": sqliteSite, "postgres": postgresSite, "mysql": mysqlSite}
	if name != "" && !testenv.Thorough() {
		delete(sites, []string{"postgres", "mysql"}[crc32.ChecksumIEEE([]byte(name))%2])
	}
	for kind, open := range sites {
		t.Run(strings.TrimSpace(name+" on "+kind), func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func sqliteSite(t *testing.T) *site {
	store, err := sqlitestore.Open(t.Context(), testenv.SQLiteFile(t, "shop.db"))
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	s := newSite(t, store, store.DB(), "integer")
	s.inTx = func(w *consumer.Write, fn func(transitionFunc) error) {
		sqlitestore.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
			return fn(func(m *statemachine.Machine, key, event string) (consumer.Move, error) {
				return store.Transition(ctx, tx, m, key, event)
			})
		})
	}
	return s
}

func postgresSite(t *testing.T) *site {
	url := testenv.MigratedPostgresURL(t, "")
	cfg, err := pgxpool.ParseConfig(url)
	check(t, err)
	cfg.MaxConns = 8
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	check(t, err)
	t.Cleanup(pool.Close)
	check(t, pgstore.Migrate(t.Context(), pool))
	store, err := pgstore.New(t.Context(), pool)
	check(t, err)
	db := stdlib.OpenDB(*cfg.ConnConfig)
	t.Cleanup(func() { check(t, db.Close()) })
	s := newSite(t, store, db, "bigserial")
	s.inTx = func(w *consumer.Write, fn func(transitionFunc) error) {
		pgstore.InTx(w, func(ctx context.Context, tx pgx.Tx) error {
			return fn(func(m *statemachine.Machine, key, event string) (consumer.Move, error) {
				return store.Transition(ctx, tx, m, key, event)
			})
		})
	}
	return s
}

func mysqlSite(t *testing.T) *site {
	store := testenv.MySQLStore(t, testenv.MySQLURL(t))
	s := newSite(t, testenv.Portable(store), store.DB(), "serial")
	s.inTx = func(w *consumer.Write, fn func(transitionFunc) error) {
		mysqlstore.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
			return fn(func(m *statemachine.Machine, key, event string) (consumer.Move, error) {
				return store.Transition(ctx, tx, m, key, event)
			})
		})
	}
	return s
}

func newSite(t *testing.T, store consumer.Store, db *sql.DB, serial string) *site {
	s := &site{t: t, store: store, db: db, tape: newTape(0), hooks: func(*consumer.Consumer) {}, tune: func(*consumer.Config) {},
		handlers: map[string]consumer.Handler{"create": noteEvent, "edit": noteEvent, "pay": noteEvent, "ship": noteEvent},
		machine: config.Machine{Name: "order", Topics: []string{"orders"}, Initial: "new", Transitions: moves(
			"create new open", "edit open open", "pay open paid", "ship paid shipped", "flag open,paid,shipped review")},
	}
	s.exec("CREATE TABLE effects (n " + serial + " PRIMARY KEY, key text, what text)")
	return s
}

// nameOf gives an event as "2 pay", or with an id as "2 pay x".
func nameOf(e consumer.Event) string {
	var payload struct{ ID string }
	if err := json.Unmarshal(e.Payload, &payload); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s %s", e.Seq, e.Type, payload.ID))
}

const insertWhat = "INSERT INTO effects (key, what) VALUES ($1, $2)"

// noteEvent is a handler that writes its event's name.
func noteEvent(_ context.Context, e consumer.Event, w *consumer.Write) error {
	w.Exec(insertWhat, e.Key, nameOf(e))
	return nil
}

// noteRejections registers a hook that writes, for example, "undo 2 pay".
func noteRejections(c *consumer.Consumer) {
	c.OnReject("order", func(_ context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
		w.Exec(insertWhat, e.Key, "undo "+nameOf(e))
		return nil
	})
}

func (s *site) consumer(source *tapeReader) *consumer.Consumer {
	s.t.Helper()
	cfg := consumer.Config{Machines: []config.Machine{s.machine}, Source: source, Store: s.store,
		RetryMax: time.Second, Logger: slog.New(slog.NewTextHandler(s.t.Output(), nil))}
	s.tune(&cfg)
	c, err := consumer.New(cfg)
	check(s.t, err)
	for event, h := range s.handlers {
		c.Handle("order", event, h)
	}
	s.hooks(c)
	return c
}

// feed sends events in one batch, and runs a consumer until nothing is due.
func (s *site) feed(events ...string) consumer.Counts {
	s.t.Helper()
	s.tape.send(events...)
	c := s.consumer(&tapeReader{tape: s.tape, finite: true})
	ctx, cancel := context.WithTimeout(s.t.Context(), *stuck)
	defer cancel()
	check(s.t, c.Run(ctx))
	check(s.t, ctx.Err())
	return c.Stats().Machines["order"]
}

// batchings are two ways to feed events, which must come to the same.
var batchings = map[string]func(*site, ...string){
	"together": func(s *site, events ...string) { s.feed(events...) },
	"apart": func(s *site, events ...string) {
		for _, event := range events {
			s.feed(event)
		}
	},
}

// rewind moves the group back to the first record, and consumes all again.
func (s *site) rewind() consumer.Counts {
	s.t.Helper()
	s.tape.seek(0)
	return s.feed()
}

// replica is a consumer that runs until it is stopped or the test ends.
type replica struct {
	*tapeReader
	stop func()
}

// start returns once the consumer has been given the partition.
func (s *site) start(t *tape) replica {
	s.t.Helper()
	reader := &tapeReader{tape: t, moves: make(chan *tape)}
	c := s.consumer(reader)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			s.t.Error(err)
		}
	})
	r := replica{reader, func() { cancel(); running.Wait() }}
	s.t.Cleanup(r.stop)
	eventually(s.t, "the consumer has a partition", true, func() bool { return reader.current.Load() != nil })
	return r
}

// move takes the consumer through a rebalance that gives it to, which may be nil.
func (r replica) move(t *testing.T, to *tape) {
	t.Helper()
	former := r.current.Load()
	r.moves <- to
	eventually(t, "the rebalance is over", true, func() bool { return r.current.Load() != former })
}
