package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/sqlitestore"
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

// awaitPassed waits until a relay has published a message behind the stuck key's.
func awaitPassed(t *testing.T, db callertest.DB, relay *outbox.Relay, stuck int64) {
	t.Helper()
	appendAll(t, db, "a", "good", tick)
	equal(t, len(awaitBacklog(t, relay, stuck).Stuck), 1)
}

func TestStuckBacklogIsPassedAndComesBackInOrder(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		const n = 4500 // more than two batches
		pileUp(t, db, stuckKey, n)
		var j journal
		var lenient atomic.Bool
		var relay *outbox.Relay
		for range 2 { // their leases are too short to keep them apart
			relay, _ = start(t, outbox.Config{Store: db.Store, Publisher: refusing(&lenient, &j), Lease: time.Millisecond})
		}
		awaitPassed(t, db, relay, n)
		lenient.Store(true)
		appendAll(t, db, "a", stuckKey, tick)
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{stuckKey: n + 1, "good": 1})
	})
}

func TestDeletingTheStuckRecordFreesItsKey(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		pileUp(t, db, stuckKey, 3)
		var j journal
		var lenient atomic.Bool
		relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: refusing(&lenient, new(journal))})
		awaitPassed(t, db, relay, 3)
		stop()
		execute(t, db, "DELETE FROM inorder_outbox WHERE seq = 1")
		relay, _ = start(t, outbox.Config{Store: db.Store, Publisher: &j})
		awaitBacklog(t, relay, 0)
		var numbers []string
		for _, r := range j.all() {
			numbers = append(numbers, r.Partition.Topic+string(r.Header("seq")))
		}
		equal(t, numbers, []string{"a2", "a3"})
	})
}

func TestUpgradeKeepsWhatVersion1HeldBehindAStuckKey(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "old.db")
	old, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = old.Exec(store.Migrations(store.SQLite)[0] + `
		INSERT INTO inorder_outbox VALUES (1, 1, 1, 'a', x'6b', 't', x'31', x'', x''), (2, 2, 1, '~a 6b', x'6b', 't', x'32', x'', x'');
		INSERT INTO inorder_outbox_stuck VALUES ('a', x'6b', 1, 0, 0, 'too large')`)
	must(t, errors.Join(err, old.Close()))
	upgraded, err := sqlitestore.Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, upgraded.Close()) })
	var j journal
	relay, _ := start(t, outbox.Config{Store: upgraded, Publisher: &j})
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"k": 2})
	equal(t, j.all()[1].Partition.Topic, "a")
}

// BenchmarkBehindStuckKey times a lone message that has 200,000 stuck ones ahead.
func BenchmarkBehindStuckKey(b *testing.B) {
	db := callertest.Postgres(b, testenv.PostgresURL(b))
	pileUp(b, db, stuckKey, 200_000)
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
