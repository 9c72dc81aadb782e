package faults

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

// topic is a world's topic and group on Apache Kafka, seen through an
// independent client.
type topic struct {
	t *testing.T
	testenv.Broker
	name, group string
	client      *kgo.Client
}

// onKafka makes the world's consumers read a new topic.
func (w *world) onKafka(partitions int, settings ...string) *topic {
	k := &topic{t: w.t, Broker: testenv.KafkaBroker(w.t), group: testenv.UniqueName("group")}
	k.name = k.Topic(w.t, partitions, settings...)
	k.client = k.newClient()
	w.machine = orders(k.name)
	w.source = func() stream.Source {
		source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{k.Addr}, Group: k.group})
		check(w.t, err)
		return source
	}
	return k
}

func (k *topic) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.Addr), kgo.DefaultProduceTopic(k.name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableClientMetrics())...)
	check(k.t, err)
	k.t.Cleanup(client.Close)
	return client
}

func kafkaRecords(partition int32, events ...string) (records []*kgo.Record) {
	for _, event := range events {
		r := record(event)
		records = append(records, &kgo.Record{Partition: partition, Key: r.Key, Value: r.Value})
	}
	return records
}

func (k *topic) produce(client *kgo.Client, records ...*kgo.Record) {
	k.t.Helper()
	check(k.t, client.ProduceSync(k.t.Context(), records...).FirstErr())
}

func (k *topic) send(partition int32, events ...string) {
	k.t.Helper()
	k.produce(k.client, kafkaRecords(partition, events...)...)
}

func (k *topic) transact(end kgo.TransactionEndTry, events ...string) {
	k.t.Helper()
	client := k.newClient(kgo.TransactionalID(k.name))
	check(k.t, client.BeginTransaction())
	k.produce(client, kafkaRecords(0, events...)...)
	check(k.t, client.EndTransaction(k.t.Context(), end))
}

func (k *topic) grow(partitions int) {
	k.t.Helper()
	check(k.t, k.AddPartitions(k.name, partitions))
	k.client = k.newClient()
}

// committed returns the group's offset in partition 0, or -1.
func (k *topic) committed() int64 {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = k.group, []kmsg.OffsetFetchRequestTopic{{Topic: k.name, Partitions: []int32{0}}}
	reply, err := request.RequestWith(k.t.Context(), k.client)
	if err != nil || len(reply.Topics) == 0 {
		return -1
	}
	return reply.Topics[0].Partitions[0].Offset
}

func (k *topic) awaitCommitted(offset int64) {
	k.t.Helper()
	eventually(k.t, "the group's offset", offset, k.committed)
}

// offsets lists those that partition 0 holds, up to last.
func (k *topic) offsets(last int64) string {
	client := k.newClient(kgo.ConsumeTopics(k.name))
	defer client.Close()
	var offsets []int64
	for len(offsets) == 0 || offsets[len(offsets)-1] < last {
		fetches := client.PollFetches(k.t.Context())
		check(k.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { offsets = append(offsets, r.Offset) })
	}
	return fmt.Sprint(offsets)
}

func TestBatchOutOfOrderIsHandledInOrder(t *testing.T) {
	w := newWorld(t)
	w.onKafka(1).send(0, "A3", "A1", "A2", "A4", "A5")
	w.start()
	w.applied("A", "1 2 3 4 5")
	w.unharmed("A1", "A2", "A3", "A4", "A5")
}

func TestAddedPartitionIsReadFromItsStartAndInOrder(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	first := w.start()
	k.send(0, "B1")
	w.landed("B1")
	first.stop()

	k.send(0, "A1")
	k.grow(2)
	k.send(1, "A2")
	w.start()
	w.applied("A", "1 2")

	k.grow(3) // and under a running consumer
	k.send(2, "A4")
	k.send(0, "A3")
	w.applied("A", "1 2 3 4")
}

func TestCompactedLogIsReadToItsEnd(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	// Each record's time starts a new segment, and the newest is never cleaned.
	// The cleaner keeps each producer's last batch, emptied.
	start := time.Now().Add(-time.Minute)
	for i, r := range kafkaRecords(0, "A1", "B1", "C9", "C8", "C1", "D9", "D8", "D1", "E1") {
		r.Timestamp = start.Add(time.Duration(i) * time.Second)
		k.produce(k.newClient(), r)
	}
	eventually(t, "offsets after compaction", "[0 1 4 7 8]", func() string {
		time.Sleep(500 * time.Millisecond) // as often as the cleaner runs
		return k.offsets(8)
	})
	w.start()
	w.unharmed("A1", "B1", "C1", "D1", "E1")
	k.awaitCommitted(9)
}

func TestLagReachesZeroAfterATransactionMarker(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	k.transact(kgo.TryCommit, "A1")
	m := w.start()
	k.awaitCommitted(2)
	w.unharmed("A1")
	eventually(t, "caught up", true, func() bool { return m.Stats().CaughtUp })
	equal(t, "lag", fmt.Sprint(map[string]int{k.name: 0}), fmt.Sprint(m.Stats().Lag))
}

func TestAbortedEventIsNeverSeen(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	w.start()
	k.transact(kgo.TryCommit, "A1")
	k.transact(kgo.TryAbort, "A2 cancel")
	k.transact(kgo.TryCommit, "A2")
	k.awaitCommitted(6)
	w.unharmed("A1", "A2")
	w.want("open", "SELECT state FROM inorder_entities")
	w.want("", rejectedOf, "A")
}

func TestTombstoneIsPassedOver(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	k.send(0, "A1")
	k.produce(k.client, &kgo.Record{Key: []byte("A")})
	k.send(0, "B1")
	m := w.start()
	k.awaitCommitted(3)
	w.unharmed("A1", "B1")
	equal(t, "tombstones", 1, m.counts().Events["tombstone"])
}

func TestEventBehindABacklogIsNotSkipped(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(2)
	w.machine.Sequence = config.Sequence{GapTimeout: time.Hour, OnGapTimeout: config.Skip}
	var skew atomic.Int64
	w.start(func(s *setup) {
		s.MaxMemory = 64 << 10
		s.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	})
	k.send(0, "A1", "A3", "B1", "B3")
	w.await(2, "SELECT count(*) FROM inorder_waits WHERE kind = 'gap'")
	w.on("*", func(context.Context, consumer.Event, *consumer.Write) error {
		time.Sleep(500 * time.Millisecond) // with room for 30 events, the backlog lasts half a minute
		return nil
	})
	k.send(1, append(w.crowd(2000), "A2")...)
	skew.Store(int64(2 * time.Hour))
	w.await("gap_timeout", waitOf, "A")
	throughout(t, 2*time.Second, "A's events", "1", func() string { return w.value(effectsOf, "A") })
	w.on("*", nil)
	w.applied("A", "1 2 3")
	w.applied("B", "1 3") // a number that is in no partition is skipped
}

func TestLagShowsWhileDecodingWaits(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	k.send(0, "A1", "A2", "A3")
	m := w.start(func(s *setup) {
		s.register = func(c *consumer.Consumer) {
			c.DecodeWith("order", func(context.Context, stream.Record) (consumer.Decoded, error) {
				return consumer.Decoded{}, consumer.ErrTryLater
			})
		}
	})
	eventually(t, "the lag", 3, func() int64 { return m.Stats().Lag[k.name] })
}
