package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

const shortLife = `
  topics: [life]
  initial: new
  final: [done]
  transitions:
    - {event: open, from: new, to: open}
    - {event: note, from: open, to: open}
    - {event: close, from: open, to: done}
`

var fiveEvents = []benchEvent{{"life", 1, "open"}, {"life", 2, "note"}, {"life", 3, "note"}, {"life", 4, "note"}, {"life", 5, "close"}}

// counted is a source that counts the records which it fetches.
type counted struct {
	*kafkaio.Source
	fetched *atomic.Int64
}

func (c counted) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	return c.Source.Run(ctx, topics, countedSink{sink, nil, c.fetched})
}

func (c counted) Reread(ctx context.Context, from map[stream.Partition]stream.Checkpoint, deliver func(stream.Batch) error) error {
	return c.Source.Reread(ctx, from, func(b stream.Batch) error { c.fetched.Add(int64(len(b.Records))); return deliver(b) })
}

type countedSink struct {
	stream.Sink
	stream.Assignment
	fetched *atomic.Int64
}

func (c countedSink) Assign(ctx context.Context, start map[stream.Partition]stream.Checkpoint) (_ stream.Assignment, err error) {
	c.Assignment, err = c.Sink.Assign(ctx, start)
	return c, err
}

func (c countedSink) Deliver(ctx context.Context, b stream.Batch) error {
	c.fetched.Add(int64(len(b.Records)))
	return c.Assignment.Deliver(ctx, b)
}

// onKafka is a bench whose machines read a topic of a real broker, and insert a row an event.
type onKafka struct {
	*bench
	source    counted
	publisher *kafkaio.Publisher
	published int
	// began is when the first handler since it was last cleared ran.
	began atomic.Pointer[time.Time]
}

func newOnKafka(b *testing.B, machines string) *onKafka {
	broker := testenv.NewKafka(b)
	testenv.Check(b, broker.CreateTopic("life", 6))
	settings := config.Kafka{Brokers: []string{broker.Addr}, Group: "bench"}
	source, err := kafkaio.NewSource(settings)
	testenv.Check(b, err)
	k := &onKafka{bench: newBench(b, machines), source: counted{source, new(atomic.Int64)}}
	k.publisher, err = kafkaio.NewPublisher(settings)
	testenv.Check(b, err)
	b.Cleanup(func() { k.publisher.Close() })
	k.register = func(c *consumer.Consumer) {
		for _, m := range k.cfg.Machines {
			c.HandlePure(m.Name, "*", func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
				if k.began.Load() == nil {
					k.began.CompareAndSwap(nil, new(time.Now()))
				}
				return insertRow(ctx, e, w)
			})
		}
		c.OnRebuild("m", func(_ context.Context, w *consumer.Write) error { w.Exec("TRUNCATE handled"); return nil })
	}
	return k
}

// publish sends the whole lives of more entities.
func (k *onKafka) publish(entities int) {
	for first := 0; first < entities; first += 5000 {
		var records []stream.Record
		for _, e := range fiveEvents {
			for i := first; i < min(entities, first+5000); i++ {
				records = append(records, e.of(k.published+i))
			}
		}
		testenv.Check(k, k.publisher.Publish(k.Context(), records...))
	}
	k.published += entities
}

// start runs a consumer until stop.
func (k *onKafka) start() (c *consumer.Consumer, stop func()) {
	c = k.consumer(k.source)
	ctx, cancel := context.WithCancel(k.Context())
	ended := make(chan error)
	go func() { ended <- c.Run(ctx) }()
	return c, func() { cancel(); testenv.Check(k, <-ended) }
}

func (k *onKafka) applied(c *consumer.Consumer, machine string, n int) time.Time {
	for limit := time.Now().Add(2 * time.Minute); c.Stats().Machines[machine].Events["applied"] < int64(n); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(limit) {
			k.Fatalf("%s has not applied %d events: %v", machine, n, c.Stats())
		}
	}
	return time.Now()
}

func BenchmarkRebuild(b *testing.B) {
	const entities, events = 200_000, 1_000_000
	k := newOnKafka(b, shortLife)
	k.publish(entities)
	c, stop := k.start()
	defer stop()
	live := k.applied(c, "m", events).Sub(*k.began.Load())
	k.began.Store(nil)
	machine, err := admin.New(k.cfg.Store, k.cfg.Machines[0])
	testenv.Check(b, err)
	asked := time.Now()
	_, err = machine.Rebuild(b.Context(), admin.RebuildOptions{Source: k.source})
	testenv.Check(b, err)
	done := k.applied(c, "m", 2*events)
	k.want(events, "SELECT count(*) FROM handled")
	b.ReportMetric(events/live.Seconds(), "live/s")
	b.ReportMetric(events/done.Sub(*k.began.Load()).Seconds(), "replayed/s")
	b.ReportMetric(k.began.Load().Sub(asked).Seconds(), "s-before")
}

func BenchmarkSharedTopic(b *testing.B) {
	const entities, events = 40_000, 200_000
	k := newOnKafka(b, shortLife+"- {name: later, topics: [life]}\n")
	both := k.cfg.Machines
	k.cfg.Machines = both[:1]
	k.publish(entities)
	c, stop := k.start()
	k.applied(c, "m", events)
	stop()

	k.cfg.Machines = both
	c, stop = k.start()
	defer stop()
	k.applied(c, "later", events)
	b.ReportMetric(float64(k.source.fetched.Swap(0))/events, "fetches-until-current")
	k.publish(entities)
	k.applied(c, "m", events)
	k.applied(c, "later", 2*events)
	k.want(4*events, "SELECT count(*) FROM handled")
	b.ReportMetric(float64(k.source.fetched.Load())/events, "fetches-when-current")
}

// It reports the size of inorder's tables after each quarter of a minute of steady traffic.
func BenchmarkRetain(b *testing.B) {
	const perSecond, seconds = 2000, 60
	k := newOnKafka(b, shortLife+"  retain: 3s\n")
	k.exec("ALTER SYSTEM SET autovacuum_naptime = '2s'") // as short as the times here
	k.exec("SELECT pg_reload_conf()")
	defer k.exec("ALTER SYSTEM RESET autovacuum_naptime")
	c, stop := k.start()
	defer stop()
	tenth := time.NewTicker(time.Second / 10)
	defer tenth.Stop()
	quarters := []string{"MiB-15s", "MiB-30s", "MiB-45s", "MiB-60s"}
	for _, name := range quarters {
		for range 10 * seconds / len(quarters) {
			<-tenth.C
			k.publish(perSecond / 10)
		}
		b.ReportMetric(float64(k.value("SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND relname LIKE 'inorder%'"))/(1<<20), name)
	}
	k.applied(c, "m", 5*k.published)
	b.ReportMetric(float64(k.value("SELECT count(*) FROM inorder_entities"))/float64(k.published), "share-kept")
}
