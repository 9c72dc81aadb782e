package outbox_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

const stuckKey = "stuck\xff"

// refusing passes records to next, except the stuck key's until lenient is set.
func refusing(lenient *atomic.Bool, next stream.Publisher) publisherFunc {
	return func(ctx context.Context, records ...stream.Record) error {
		if !lenient.Load() && slices.ContainsFunc(records, func(r stream.Record) bool { return string(r.Key) == stuckKey }) {
			return stream.ErrTooLarge
		}
		return next.Publish(ctx, records...)
	}
}

func execute(tb testing.TB, db callertest.DB, sql string, args ...any) {
	tb.Helper()
	_, err := store.DriverOf(db.Store).Exec(tb.Context(), sql, args...)
	must(tb, err)
}

// pileUp gives the stuck key n messages in topic "a", faster than Append would.
func pileUp(tb testing.TB, db callertest.DB, n int64) {
	appendAll(tb, db, "a", stuckKey, tick)
	execute(tb, db, `WITH RECURSIVE more(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM more WHERE n < CAST($1 AS bigint))
		INSERT INTO inorder_outbox (key, topic, seq, at, type, event_id, headers, value)
		SELECT key, topic, n, at, type, event_id, headers, value FROM more, inorder_outbox ORDER BY n`, n)
	execute(tb, db, "UPDATE inorder_numbers SET seq = $1", n)
}

// awaitClearFront waits until a batch has only the stuck record to read past.
func awaitClearFront(tb testing.TB, db callertest.DB) {
	tb.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var n int64
		_, err := store.QueryRow(tb.Context(), store.DriverOf(db.Store), "SELECT count(*) FROM inorder_outbox WHERE topic = 'a'", nil, &n)
		must(tb, err)
		if n == 1 {
			return
		} else if time.Now().After(deadline) {
			tb.Fatalf("every batch reads past %d records", n)
		}
	}
}

func TestStuckBacklogIsShelvedAndComesBackInOrder(t *testing.T) {
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		const n = 4500 // more than one statement moves
		pileUp(t, db, n)
		appendAll(t, db, "a", "good", tick)
		var j journal
		var lenient atomic.Bool
		var relay *outbox.Relay
		for range 2 { // their leases are too short to keep them apart
			relay, _ = start(t, outbox.Config{Store: db.Store, Publisher: refusing(&lenient, &j), Lease: time.Millisecond})
		}
		awaitClearFront(t, db)
		equal(t, len(awaitBacklog(t, relay, n).Stuck), 1)
		lenient.Store(true)
		appendAll(t, db, "a", stuckKey, tick)
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{stuckKey: n + 1, "good": 1})
	})
}

func TestDeletingTheStuckRecordBringsItsShelfBack(t *testing.T) {
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		pileUp(t, db, 3)
		var j journal
		var lenient atomic.Bool
		_, stop := start(t, outbox.Config{Store: db.Store, Publisher: refusing(&lenient, &j)})
		awaitClearFront(t, db)
		stop()
		execute(t, db, "DELETE FROM inorder_outbox WHERE seq = 1")
		relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: &j})
		awaitBacklog(t, relay, 0)
		var numbers []string
		for _, r := range j.all() {
			numbers = append(numbers, r.Partition.Topic+string(r.Header("seq")))
		}
		equal(t, numbers, []string{"a2", "a3"})
	})
}

// BenchmarkBehindStuckKey times a lone message that has 200,000 stuck ones ahead.
func BenchmarkBehindStuckKey(b *testing.B) {
	db := callertest.Postgres(b, testenv.PostgresURL(b))
	pileUp(b, db, 200_000)
	published := make(chan struct{}, 1)
	start(b, outbox.Config{Store: db.Store, Publisher: refusing(new(atomic.Bool), publisherFunc(func(context.Context, ...stream.Record) error {
		published <- struct{}{}
		return nil
	}))})
	send := func() {
		appendAll(b, db, "a", "good", tick)
		<-published
	}
	send()
	for b.Loop() {
		send()
	}
}
