package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

// Writers race on a few keys and roll a quarter back. Three relays, whose leases
// are too short to keep them apart, lose some publishes half way. It runs by itself,
// as SQLite's lock is unfair and a starved writer would time out.
func TestDenseAndInOrderUnderFaults(t *testing.T) {
	callertest.Each(t, stress)
	t.Run("pgbouncer", func(t *testing.T) {
		bouncer := testenv.NewPgBouncer(t, callertest.PostgresURL(t))
		stress(t, callertest.Postgres(t, bouncer.URL+"&default_query_exec_mode=cache_describe"))
	})
}

func stress(t *testing.T, db callertest.DB) {
	var j journal
	var calls atomic.Int64
	flaky := publisherFunc(func(ctx context.Context, records ...stream.Record) error {
		if calls.Add(1)%7 == 0 {
			return errors.Join(errors.New("planted failure"), j.Publish(ctx, records[:len(records)/2]...))
		}
		return j.Publish(ctx, records...)
	})
	var relay *outbox.Relay
	for range 3 {
		relay, _ = start(t, outbox.Config{Store: db.Store, Publisher: flaky, Poll: 5 * time.Millisecond, Lease: time.Millisecond})
	}
	var mu sync.Mutex
	committed, undo := map[string]int{}, errors.New("roll back")
	var writers sync.WaitGroup
	for seed := range uint64(4) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				n := random.IntN(6)
				key := fmt.Sprint("k", n)
				err := db.Do(func(tx *callertest.Tx) error {
					if _, err := tx.Append(fmt.Sprint("t", n%2), key, tick); err != nil || random.IntN(4) > 0 {
						return err
					}
					return undo
				})
				mu.Lock()
				if err == nil {
					committed[key]++
				} else if !errors.Is(err, undo) {
					t.Error(err)
				}
				mu.Unlock()
			}
		})
	}
	writers.Wait()
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), committed)
}

func TestLateCommitIsNotPassedOver(t *testing.T) {
	t.Parallel()
	db := callertest.Postgres(t, callertest.PostgresURL(t))
	var j journal
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: &j})
	must(t, db.Do(func(late *callertest.Tx) error {
		_, err := late.Append("a", "late", tick)
		appendAll(t, db, "a", "prompt", tick)
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{"prompt": 1})
		return err
	}))
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"prompt": 1, "late": 1})
}

func TestFrozenRelayIsTakenOver(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		var j journal
		frozen := make(chan struct{})
		appendAll(t, db, "a", "k", tick, tick)
		_, thaw := start(t, outbox.Config{Store: db.Store, Lease: 200 * time.Millisecond,
			Publisher: publisherFunc(func(ctx context.Context, records ...stream.Record) error {
				close(frozen)
				<-ctx.Done()
				return j.Publish(ctx, records...)
			})})
		<-frozen
		appendAll(t, db, "a", "k", tick)
		relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: &j})
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{"k": 3})
		stop()

		// What the thawed relay deletes must not include a newer message.
		appendAll(t, db, "a", "k", tick)
		thaw()
		start(t, outbox.Config{Store: db.Store, Publisher: &j})
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{"k": 4})
	})
}

func TestLeaseSparesDuplicatesAndIsHandedOver(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		var first, second journal
		relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: &first, Lease: time.Hour, Poll: 10 * time.Millisecond})
		for i := range 10 {
			appendAll(t, db, "a", "k", tick)
			if awaitBacklog(t, relay, 0); i == 0 {
				start(t, outbox.Config{Store: db.Store, Publisher: &second, Poll: time.Millisecond})
			}
		}
		stop()
		appendAll(t, db, "a", "k", tick)
		awaitBacklog(t, relay, 0)
		equal(t, [2]int{len(first.all()), len(second.all())}, [2]int{10, 1})
	})
}

func TestBatchesAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		sized := func(mib int) consumer.Message { return consumer.Message{Type: "t", Payload: make([]byte, mib<<20)} }
		appendAll(t, db, "a", "k", sized(5), sized(2), sized(2), tick)
		var batches []int
		relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: publisherFunc(func(_ context.Context, r ...stream.Record) error {
			batches = append(batches, len(r))
			return nil
		})})
		awaitBacklog(t, relay, 0)
		stop()
		equal(t, batches, []int{1, 2, 1})
	})
}

func TestRefusalOfAnyKindStopsOnlyItsKey(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		var j journal
		var lenient atomic.Bool
		appendAll(t, db, "a", "bad", tick, consumer.Message{Type: "poison"}, tick)
		appendAll(t, db, "a", "good", tick, tick)
		relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: j.through(publisherFunc(func(_ context.Context, r ...stream.Record) error {
			if !lenient.Load() && slices.ContainsFunc(r, func(r stream.Record) bool { return string(r.Header("type")) == "poison" }) {
				return errors.New("invalid record")
			}
			return nil
		}))})
		stuck := awaitBacklog(t, relay, 2).Stuck
		equal(t, stuck, []outbox.Stuck{{Topic: "a", Key: "bad", Seq: 2, Since: stuck[0].Since, Cause: "invalid record"}})
		equal(t, j.reached(t), map[string]int{"bad": 1, "good": 2})
		lenient.Store(true)
		equal(t, awaitBacklog(t, relay, 0), outbox.Backlog{})
		equal(t, j.reached(t), map[string]int{"bad": 3, "good": 2})
	})
}

func TestStoreOutageIsRiddenOut(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyURL(t, callertest.PostgresURL(t))
	db := callertest.Postgres(t, url)
	appendAll(t, db, "a", "k", tick, tick)
	var j journal
	back := make(chan struct{})
	outage := sync.OnceFunc(func() {
		proxy.Refuse()
		time.AfterFunc(300*time.Millisecond, func() { proxy.Resume(); close(back) })
	})
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: j.through(publisherFunc(func(context.Context, ...stream.Record) error {
		outage()
		return nil
	}))})
	<-back
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"k": 2})
	equal(t, len(j.all()), 4) // the first acknowledgement could not be recorded
}

func TestOversizeRecordAndMissingTopicOnKafka(t *testing.T) {
	t.Parallel()
	broker := testenv.KafkaBroker(t)
	small, missing := broker.Topic(t, 2, "max.message.bytes=4096"), testenv.UniqueName("missing")
	db := callertest.Postgres(t, callertest.PostgresURL(t))
	appendAll(t, db, missing, "early", tick)
	appendAll(t, db, small, "large", tick, consumer.Message{Type: "t", Payload: make([]byte, 8192)}, tick)
	appendAll(t, db, small, "small", tick, tick)
	var j journal
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: j.through(kafkaPublisher(t, broker.Addr))})

	stuck := awaitBacklog(t, relay, 3).Stuck
	equal(t, j.reached(t), map[string]int{"large": 1, "small": 2})
	if len(stuck) != 1 || stuck[0].Key != "large" || !strings.Contains(stuck[0].Cause, "max.message.bytes") {
		t.Fatalf("stuck: %+v", stuck)
	}
	must(t, broker.CreateTopic(missing, 1))
	t.Cleanup(func() { must(t, broker.DeleteTopic(missing)) })
	awaitBacklog(t, relay, 2)
	equal(t, j.reached(t), map[string]int{"large": 1, "small": 2, "early": 1})
}

func TestBadConfigIsRefused(t *testing.T) {
	t.Parallel()
	s := callertest.SQLite(t).Store
	for _, cfg := range []outbox.Config{{Store: s}, {Publisher: &journal{}}, {Store: s, Publisher: &journal{}, Poll: -1}} {
		if _, err := outbox.NewRelay(cfg); err == nil {
			t.Errorf("%+v was accepted", cfg)
		}
	}
}
