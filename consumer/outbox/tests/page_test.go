package outbox_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/callertest"
)

// slowly leaves a relay the time to read ahead and to poll, and then calls next.
func slowly(next publisherFunc) publisherFunc {
	return func(ctx context.Context, records ...stream.Record) error {
		time.Sleep(40 * time.Millisecond)
		return next(ctx, records...)
	}
}

func TestCommitIntoThePageReadAheadIsPublished(t *testing.T) {
	t.Parallel()
	const pages, n = 4, 2001
	db := callertest.Postgres(t, callertest.PostgresURL(t)+"&pool_max_conns=12")
	open, want := make(chan *callertest.Tx, pages), map[string]int{"last": 1}
	for i := range pages {
		pile, late := fmt.Sprint("pile", i), fmt.Sprint("late", i)
		pileUp(t, db, pile, n)
		tx, err := db.Begin()
		must(t, err)
		defer func() { _ = tx.Rollback() }()
		_, err = tx.Append("a", late, tick)
		must(t, err)
		open <- tx
		want[pile], want[late] = n, 1
	}
	close(open)
	appendAll(t, db, "a", "last", tick)
	var j journal
	relay, _ := start(t, outbox.Config{Store: db.Store, Poll: 5 * time.Millisecond, Publisher: publisherFunc(
		func(ctx context.Context, records ...stream.Record) error {
			if tx := <-open; tx != nil {
				if err := tx.Commit(); err != nil {
					t.Error(err)
				}
			}
			return slowly(j.Publish)(ctx, records...)
		})})
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), want)
	equal(t, len(j.all()), pages*(n+1)+1)
}

func TestKeyThatGetsStuckIsLeftOutOfThePageReadAhead(t *testing.T) {
	t.Parallel()
	const n = 2100
	db := callertest.SQLite(t)
	pileUp(t, db, stuckKey, n)
	var j journal
	var lenient atomic.Bool
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: slowly(func(ctx context.Context, records ...stream.Record) error {
		if string(records[0].Header("seq")) == "1" { // the later ones would pass
			return refusing(&lenient, &j)(ctx, records...)
		}
		return j.Publish(ctx, records...)
	})})
	awaitPassed(t, db, relay, n)
	lenient.Store(true)
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{stuckKey: n, "good": 1})
}
