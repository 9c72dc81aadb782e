package outbox_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/callertest"
)

// An open transaction keeps every deleted row in the table and its indexes. This
// one has also appended the message with the lowest id.
func TestCostDoesNotGrowWithDeadRows(t *testing.T) {
	t.Parallel()
	// What the planner believes of the table must not matter.
	for name, rows := range map[string]int64{"never analyzed": -1, "analyzed empty": 0, "analyzed with a few rows": 5} {
		t.Run(name, func(t *testing.T) { costWithDeadRows(t, rows) })
	}
}

func costWithDeadRows(t *testing.T, analyzedRows int64) {
	t.Parallel()
	const dead, live = 20_000, 20
	ctx, url := t.Context(), callertest.PostgresURL(t)
	onlooker, err := pgx.Connect(ctx, url)
	must(t, err)
	defer onlooker.Close(ctx)
	// A session reports what it has read as it ends, and this pool's soon do.
	db := callertest.Postgres(t, url+"&application_name=relay&pool_max_conn_idle_time=1ms&pool_health_check_period=100ms")
	entriesRead := func() (n int) {
		eventually(t, func() error {
			must(t, onlooker.QueryRow(ctx, `SELECT count(*) FROM pg_stat_activity
				WHERE datname = current_database() AND application_name = 'relay'`).Scan(&n))
			return wantEqual(n, 0)
		})
		must(t, onlooker.QueryRow(ctx, `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
			FROM pg_stat_user_tables t WHERE relname = 'inorder_outbox'`).Scan(&n))
		return n
	}
	if analyzedRows >= 0 {
		for i := range analyzedRows {
			appendAll(t, db, fmt.Sprint("other", i), "k", tick)
		}
		execute(t, db, "VACUUM ANALYZE inorder_outbox")
		execute(t, db, "DELETE FROM inorder_outbox")
	}
	old, err := callertest.Postgres(t, url).Begin()
	must(t, err)
	defer func() { _ = old.Rollback() }()
	_, err = old.Append("a", "late", tick)
	must(t, err)

	var j journal
	published := make(chan int)
	_, stop := start(t, outbox.Config{Store: db.Store, Publisher: j.through(publisherFunc(func(ctx context.Context, r ...stream.Record) error {
		select {
		case published <- len(r):
		case <-ctx.Done():
		}
		return nil
	}))})
	pileUp(t, db, "pile", dead)
	for n := 0; n < dead; {
		n += <-published
	}
	for i := range live {
		appendAll(t, db, "a", fmt.Sprint(i), tick)
		<-published
	}
	must(t, old.Commit())
	<-published
	stop()
	if reached := j.reached(t); reached["late"] != 1 || len(j.all()) != dead+live+1 {
		t.Errorf("%d messages were published, reaching %v", len(j.all()), reached)
	}
	// Each row is found, read, deleted and passed for the late one. A pass over
	// the dead rows for each message would add twenty.
	if passes := float64(entriesRead()) / dead; passes > 8 {
		t.Errorf("each row was read %.1f times", passes)
	}
}

// A dump keeps the transaction ids of the server that it was made on.
func TestMessagesRestoredFromAnotherServerArePublished(t *testing.T) {
	t.Parallel()
	db := callertest.Postgres(t, callertest.PostgresURL(t))
	appendAll(t, db, "a", "k", tick)
	execute(t, db, "UPDATE inorder_outbox SET xid = '4000000000'")
	appendAll(t, db, "a", "k", tick)
	var j journal
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: &j})
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"k": 2})
}

// Writers commit in another order than that of their ids, all the time.
func TestOverlappingCommitsAreEachPublishedOnceAndInOrder(t *testing.T) {
	t.Parallel()
	db := callertest.Postgres(t, callertest.PostgresURL(t)+"&pool_max_conns=12")
	var j journal
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: newPartitioned(3, j.Publish), Poll: time.Millisecond})
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for i := range 50 {
				err := db.Do(func(tx *callertest.Tx) error {
					_, err := tx.Append("a", fmt.Sprint((writer+i)%5), tick)
					time.Sleep(rand.N(4 * time.Millisecond))
					return err
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"0": 80, "1": 80, "2": 80, "3": 80, "4": 80})
	equal(t, len(j.all()), 400)
}
