package faults

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

// relayTo runs a relay with default settings, and returns its store.
func (w *world) relayTo(publisher stream.Publisher) *pgstore.Store {
	store, err := pgstore.New(w.t.Context(), w.db)
	check(w.t, err)
	relay, err := outbox.NewRelay(outbox.Config{Store: store, Publisher: publisher, Logger: slog.New(slog.NewTextHandler(w.t.Output(), nil))})
	check(w.t, err)
	ended := make(chan error)
	go func() { ended <- relay.Run(w.t.Context()) }()
	w.t.Cleanup(func() { check(w.t, <-ended) })
	return store
}

// appendTo commits n messages for each key, and a note for each with its payload.
func (w *world) appendTo(store *pgstore.Store, topic string, n int, keys ...string) {
	w.t.Helper()
	ctx := w.t.Context()
	check(w.t, pgx.BeginFunc(ctx, w.db, func(tx pgx.Tx) error {
		for i := range n * len(keys) {
			note := testenv.UniqueName("appended")
			_, err := store.Append(ctx, tx, topic, keys[i%len(keys)], noteMessage(note))
			if err == nil {
				_, err = tx.Exec(ctx, insertNote, note)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

func noteMessage(note string) consumer.Message {
	return consumer.Message{Type: "change", Payload: []byte(note)}
}

// journalPublisher writes to the journal that another world reads.
type journalPublisher struct{ *journal }

func (j journalPublisher) Publish(_ context.Context, records ...stream.Record) error {
	j.mu.Lock()
	for _, r := range records {
		r.Partition, r.Offset = j.partition, stream.Offset(len(j.records))
		j.records = append(j.records, r)
	}
	j.mu.Unlock()
	j.send()
	return nil
}

// Each failover loses commits whose numbers are then given to other messages.
func TestFailoverPublishesNoNumberTwice(t *testing.T) {
	down := newWorld(t)
	down.on("*", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec(insertNote, string(e.Payload))
		return nil
	})
	receiver := down.start()
	pair := testenv.NewPostgresPair(t, "fsync=off")
	up := worldAt(t, pair.URL)
	up.on("*", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec(insertNote, e.Key)
		w.Emit("orders", "shared"+e.Key[len(e.Key)-2:], noteMessage(e.Key))
		return nil
	})
	store, sender, events := up.relayTo(journalPublisher{down.journal}), up.start(), 0
	handled := func() { up.await(events, "SELECT count(*) FROM effects") }
	work := func() {
		up.appendTo(store, "orders", 2, "shared1-", "own")
		up.journal.send(up.crowd(30)...)
		events += 30
	}
	agree := func() {
		const notes = "SELECT string_agg(note, ' ' ORDER BY note) FROM notes"
		handled()
		up.await(0, "SELECT count(*) FROM inorder_outbox")
		down.await(up.value(notes), notes)
	}
	for i, cut := range []func(){pair.Replication.Stall, pair.Replication.Refuse} {
		if i > 0 {
			check(t, pair.AddStandby())
		}
		work()
		agree()
		check(t, pair.AwaitStandby())
		cut()
		work()
		handled()
		time.Sleep(time.Second) // a chance for the relay to publish too soon
		sender.stop()
		check(t, pair.Failover())
		up.await(1, "SELECT 1")
		up.db.Reset()
		work()
		sender = up.start()
		agree()
	}
	equal(t, "events rejected downstream", 0, int(receiver.counts().Events["rejected"]))
}

func TestPartitionWithoutLeaderHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	cluster := testenv.BorrowKafkaCluster(t)
	topic := cluster.Topic(t, [][]int{{2}, {0}, {1}, {0}, {1}, {0}})
	publisher, err := kafkaio.NewPublisher(config.Kafka{Brokers: cluster.Addrs()})
	check(t, err)
	defer publisher.Close()
	var cutOff, others []string
	for i := range 600 {
		key := fmt.Sprint("k", i)
		if (kafka.Murmur2Balancer{}).Balance(kafka.Message{Key: []byte(key)}, 0, 1, 2, 3, 4, 5) == 0 {
			cutOff = append(cutOff, key)
		} else {
			others = append(others, key)
		}
	}
	store := w.relayTo(publisher)
	w.appendTo(store, topic, 1, append(cutOff[:1:1], others[:20]...)...)
	const unpublished = "SELECT count(*) FROM inorder_outbox"
	w.await(0, unpublished)

	check(t, cluster.Nodes[2].Kill())
	each := 4500 / len(cutOff) // more than two batches
	w.appendTo(store, topic, each, cutOff...)
	for range 3 {
		w.appendTo(store, topic, 1, others...)
		w.await(each*len(cutOff), unpublished)
	}
	check(t, cluster.Heal())
	w.await(0, unpublished)

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.ConsumeTopics(topic))
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), *stuck)
	defer cancel()
	reached := map[string]int{}
	for left := 21 + each*len(cutOff) + 3*len(others); left > 0; check(t, ctx.Err()) {
		for _, r := range client.PollFetches(ctx).Records() {
			seq, _ := strconv.Atoi(string(r.Headers[0].Value))
			if key := string(r.Key); seq > reached[key] {
				equal(t, "the next number of "+key, reached[key]+1, seq)
				reached[key], left = seq, left-1
			}
		}
	}
}
