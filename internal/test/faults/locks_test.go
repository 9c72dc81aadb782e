package faults

import (
	"bytes"
	"context"
	"hash/crc32"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
)

func TestOutsideLockStopsOnlyTheEventThatNeedsIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lock          string
		before, after consumer.Handler
		options       []func(*setup)
	}{
		"entity row": {lock: "SELECT FROM inorder_entities WHERE key = 'A' FOR UPDATE"},
		"user row": {lock: "SELECT FROM stock FOR UPDATE",
			after: execs("UPDATE stock SET n = n + 1")},
		"user row in InTx": {lock: "SELECT FROM stock FOR UPDATE",
			after: inTx(func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "UPDATE stock SET n = n + 1")
				return err
			})},
		"table, new statement": {lock: "LOCK notes",
			after: execs(insertNote, "x")},
		"table, known statement": {lock: "LOCK notes",
			before: execs(insertNote, "x"), after: execs(insertNote, "x")},
		"table, merged statement": {lock: "LOCK items",
			before: insertsMany("INSERT INTO items VALUES ($1)", 1), after: insertsMany("INSERT INTO items VALUES ($1)", 100),
			options: []func(*setup){withOneConnection}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec("CREATE TABLE items (n bigint)")
			w.on("A1", c.before)
			w.on("A2", c.after)
			w.start(c.options...)
			w.journal.send("A1")
			w.landed("A1")
			release := w.hold(c.lock)
			w.unharmed(w.among("A2")...)
			w.journal.send("A3")
			w.unharmed(w.among()...)
			w.applied("A", "1")
			release()
			w.applied("A", "1 2 3")
		})
	}
}

func TestEntityInsertedByAnOpenTransactionStopsOnlyItself(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.journal.send("B1")
	w.landed("B1")
	release := w.hold(`CREATE TEMPORARY TABLE twin AS TABLE inorder_entities;
		UPDATE twin SET key = 'A';
		INSERT INTO inorder_entities TABLE twin`)
	w.unharmed(w.among("A1")...)
	w.unharmed(w.among()...)
	w.applied("A", "")
	release()
	w.unharmed("A1")
}

// Each event updates two of a few rows, so batches that ran at once would deadlock.
func TestSharedRowsLoseNoUpdateAmongThreeConsumers(t *testing.T) {
	w := newWorld(t)
	for i := range 10 {
		w.exec("INSERT INTO stock VALUES ($1, 0)", strconv.Itoa(i))
	}
	w.on("*", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		h := int(crc32.ChecksumIEEE([]byte(e.Key)))
		w.Exec("UPDATE stock SET n = n + 1 WHERE item = $1", strconv.Itoa(h%10))
		w.Exec("UPDATE stock SET n = n + 1 WHERE item = $1", strconv.Itoa(h/10%10))
		return nil
	})
	var all []string
	for i := range 3 {
		j, option := reading(i)
		w.start(option)
		crowd := w.crowd(400)
		j.send(crowd...)
		all = append(all, crowd...)
	}
	if w.landed(all...); w.mysql == nil { // on a busy machine, MySQL's batches can keep a lone event waiting until it is parked
		w.unharmed(all...)
	}
	w.want(2*len(all), "SELECT sum(n) FROM stock WHERE length(item) = 1")
}

func TestNoLockOrTransactionIsHeldWhileAHandlerRuns(t *testing.T) {
	w := newWorld(t)
	started, unblock := blocks(w, "A2")
	w.start()
	w.journal.send("A1", "A2")
	receive(t, "A2 to start", started)
	w.want("1", effectsOf, "A") // and what came before is committed
	w.await(1, "SELECT count(*) FROM (SELECT FROM inorder_entities WHERE key = 'A' FOR UPDATE NOWAIT) locked")
	w.await(0, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
		AND backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid()`)
	unblock()
	w.unharmed("A1", "A2")
}

// freezer suspends a pool's connections, as SIGSTOP would, at the byte where one
// of them is about to send some text.
type freezer struct {
	at             string
	once           sync.Once
	frozen, thawed chan struct{}
}

type freezingConn struct {
	net.Conn
	*freezer
}

func (c freezingConn) Write(p []byte) (n int, err error) {
	if i := bytes.Index(p, []byte(c.at)); i >= 0 {
		c.once.Do(func() {
			n, _ = c.Conn.Write(p[:i])
			close(c.frozen)
		})
	}
	select {
	case <-c.frozen:
		<-c.thawed
	default:
	}
	rest, err := c.Conn.Write(p[n:])
	return n + rest, err
}

func (f *freezer) install(c *pgxpool.Config) {
	c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return freezingConn{conn, f}, err
	}
}

func TestConsumerFrozenMidCommitIsOvertakenAndFenced(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]consumer.Handler{
		"within a pipeline": execs(insertNote, "freeze here"),
		"between statements": inTx(func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insertNote, "freeze here")
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			f := &freezer{at: "freeze here", frozen: make(chan struct{}), thawed: make(chan struct{})}
			thaw := sync.OnceFunc(func() { close(f.thawed) })
			defer thaw()
			w.on("A2", write)
			former := w.start(func(s *setup) { s.pool = f.install })
			w.journal.send("A1", "A2")
			receive(t, "the commit of A2", f.frozen)

			w.start()
			w.unharmed(w.among()...)
			w.journal.send("A3")
			w.applied("A", "1 2 3")
			thaw()
			eventually(t, "the former owner has caught up", true, func() bool { return former.Stats().CaughtUp })
			former.stop()
			w.applied("A", "1 2 3")
			w.want(1, "SELECT count(*) FROM notes")
		})
	}
}
