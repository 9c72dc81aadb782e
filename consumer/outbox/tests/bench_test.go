package outbox_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

// rig is a durable Postgres and a warm topic of Apache Kafka.
type rig struct {
	db        callertest.DB
	topic     string
	publisher *kafkaio.Publisher
}

func newRig(b *testing.B) rig {
	broker := testenv.KafkaBroker(b)
	r := rig{callertest.Postgres(b, testenv.NewPostgres(b).URL), broker.Topic(b, 6), kafkaPublisher(b, broker.Addr)}
	warm := stream.Record{Partition: stream.Partition{Topic: r.topic}, Key: []byte("warm"), Value: make([]byte, 200)}
	for range 2000 {
		must(b, r.publisher.Publish(b.Context(), warm))
	}
	return r
}

// observed is the rig's publisher with another Publish. It still names the
// partitions, so that the relay serves each by itself as it does for users.
func (r rig) observed(publish publisherFunc) stream.Publisher {
	return struct {
		stream.Publisher
		stream.Partitioner
	}{publish, r.publisher}
}

// fill commits n messages of 200 bytes, over 1000 keys.
func (r rig) fill(b *testing.B, n int) {
	m := consumer.Message{Type: "tick", Payload: make([]byte, 200)}
	for done := 0; done < n; done += 1000 {
		must(b, r.db.Do(func(tx *callertest.Tx) (err error) {
			for i := 0; i < min(1000, n-done) && err == nil; i++ {
				_, err = tx.Append(r.topic, fmt.Sprint("order-", i), m)
			}
			return err
		}))
	}
}

// BenchmarkDrain empties an outbox with the relay, and with a loop that reads,
// publishes and deletes one row at a time through the same publisher.
func BenchmarkDrain(b *testing.B) {
	r := newRig(b)
	run := func(name string, messages int, drain func(*testing.B, int)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				r.fill(b, messages)
				b.StartTimer()
				drain(b, messages)
			}
			b.ReportMetric(float64(b.N*messages)/b.Elapsed().Seconds(), "events/s")
		})
	}
	run("row-at-a-time", 5_000, r.rowAtATime)
	run("relay", 50_000, r.relay)
}

func (r rig) relay(b *testing.B, messages int) {
	var left atomic.Int64
	left.Store(int64(messages))
	published := make(chan struct{})
	relay, stop := start(b, outbox.Config{Store: r.db.Store, Publisher: r.observed(func(ctx context.Context, records ...stream.Record) error {
		err := r.publisher.Publish(ctx, records...)
		if err == nil && left.Add(-int64(len(records))) == 0 {
			close(published)
		}
		return err
	})})
	<-published
	awaitBacklog(b, relay, 0)
	stop()
}

func (r rig) rowAtATime(b *testing.B, messages int) {
	db, ctx := store.DriverOf(r.db.Store), b.Context()
	for range messages {
		var id, seq int64
		var key, eventID []byte
		var m outgoing.Message
		_, err := store.QueryRow(ctx, db, "SELECT id, seq, key, type, event_id, value FROM inorder_outbox WHERE topic = $1 ORDER BY id LIMIT 1",
			[]any{r.topic}, &id, &seq, &key, &m.Type, &eventID, &m.Payload)
		must(b, err)
		m.ID = string(eventID)
		must(b, r.publisher.Publish(ctx, m.Record(r.topic, key, sequence.Number(seq))))
		_, err = db.Exec(ctx, "DELETE FROM inorder_outbox WHERE topic = $1 AND id = $2", r.topic, id)
		must(b, err)
	}
}

// BenchmarkIdleLatency times a lone message from Append to its acknowledgement.
func BenchmarkIdleLatency(b *testing.B) {
	r := newRig(b)
	acknowledged := make(chan struct{}, 1)
	start(b, outbox.Config{Store: r.db.Store, Publisher: r.observed(func(ctx context.Context, records ...stream.Record) error {
		defer func() { acknowledged <- struct{}{} }()
		return r.publisher.Publish(ctx, records...)
	})})
	var took []time.Duration
	for b.Loop() {
		time.Sleep(time.Duration(10+len(took)%25) * time.Millisecond) // meets the poll at every phase
		began := time.Now()
		appendAll(b, r.db, r.topic, "k", tick)
		<-acknowledged
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
