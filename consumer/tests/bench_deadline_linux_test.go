package consumer_test

import (
	"context"
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

var benchDeadlines = flag.Int("deadlines", 1_000_000, "deadlines in BenchmarkDeadlines")

// newDeadlineBench has n unpaid orders, and the template that they are copies of.
func newDeadlineBench(b *testing.B, n int) *bench {
	r := newBench(b, `
  topics: [orders]
  initial: new
  transitions:
    - {event: create, from: new, to: unpaid}
    - {event: pay, from: unpaid, to: paid}
    - {event: expire, from: unpaid, to: expired, after: 1h}`)
	r.register = benchHandlers[0].register
	r.consume(1, slices.Values([]stream.Record{benchEvent{"orders", 1, "create"}.of(-1)}))
	const copies = ` FROM generate_series(0, $1::int - 1) AS i, convert_to('key-' || i, 'UTF8') AS k, `
	r.exec(`INSERT INTO inorder_entities (key, machine, version, revision, seq, state, steps, timed)
		SELECT k, machine, version, revision, seq, state, steps, timed`+copies+`inorder_entities`, n)
	r.exec(`INSERT INTO inorder_deadlines (key, machine, event, version, since, due_at, wake_at, owner, raised)
		SELECT k, machine, event, version, since + i, due_at + i, wake_at + i, 0, 0`+copies+`inorder_deadlines`, n)
	r.exec("VACUUM ANALYZE")
	return r
}

// onKafka runs a consumer of a new topic until the benchmark ends.
func (r *bench) onKafka() config.Kafka {
	broker := testenv.KafkaBroker(r)
	r.cfg.Machines[0].Topics = []string{broker.Topic(r, 4)}
	kafka := config.Kafka{Brokers: []string{broker.Addr}, Group: testenv.UniqueName("group")}
	source, err := kafkaio.NewSource(kafka)
	testenv.Check(r, err)
	c, done := r.consumer(source), make(chan error, 1)
	go func() { done <- c.Run(r.Context()) }()
	r.Cleanup(func() { testenv.Check(r, <-done) })
	r.await(func() bool { return c.Stats().CaughtUp })
	return kafka
}

func (r *bench) await(done func() bool) {
	r.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 5*time.Minute {
			r.Fatal("the consumer did not get there")
		}
	}
}

// usage returns this process's processor time, and the most memory that it has ever had.
func (r *bench) usage() (ms, peakMiB float64) {
	var u syscall.Rusage
	testenv.Check(r, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return float64(u.Utime.Nano()+u.Stime.Nano()) / 1e6, float64(u.Maxrss) / 1024
}

// postgresUsage returns the processor time of the database's sessions.
func (r *bench) postgresUsage() (ms float64) {
	return float64(r.value(`SELECT sum(split_part(pg_read_file('/proc/' || pid || '/schedstat'), ' ', 1)::bigint)::bigint
		FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'`)) / 1e6
}

func BenchmarkDeadlines(b *testing.B) {
	n := *benchDeadlines
	b.Run("idle_none", func(b *testing.B) { benchIdle(b, 0) })
	b.Run("idle_many", func(b *testing.B) { benchIdle(b, n) })
	b.Run("lone", benchLoneDeadline)
	// The same handler runs first for payments, and then for the deadlines of all other orders.
	b.Run("due", func(b *testing.B) {
		paid := n / 5
		r := newDeadlineBench(b, paid+n)
		r.cfg.NoTimers = true // or it would include a pass over all entities
		events, _ := r.consume(paid, lives(paid, benchEvent{"orders", 2, "pay"}))
		r.cfg.NoTimers = false
		r.cfg.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
		deadlines, _ := r.consume(n+1, lives(0))
		r.want(n+1, "SELECT count(*) FROM handled WHERE type = 'expire'")
		_, peak := r.usage()
		b.ReportMetric(events, "events/s")
		b.ReportMetric(deadlines, "deadlines/s")
		b.ReportMetric(peak, "peak-MiB")
	})
}

func benchIdle(b *testing.B, pending int) {
	const seconds = 5
	r := newDeadlineBench(b, pending)
	// The pass that follows a rebalance is over once it has given the last key a deadline.
	r.exec(`INSERT INTO inorder_entities (key, machine, version, revision, seq, state, steps) VALUES ('last', 'm', 1, 1, 1, 'unpaid', '')`)
	r.onKafka()
	start := time.Now()
	r.await(func() bool { return r.value("SELECT count(*) FROM inorder_deadlines WHERE key = 'last'") > 0 })
	b.ReportMetric(time.Since(start).Seconds(), "pass-s")
	postgres := r.postgresUsage()
	before, _ := r.usage()
	time.Sleep(seconds * time.Second)
	after, peak := r.usage()
	b.ReportMetric((after-before)/seconds, "cpu-ms/s")
	b.ReportMetric((r.postgresUsage()-postgres)/seconds, "postgres-ms/s")
	b.ReportMetric(peak, "peak-MiB")
}

// benchLoneDeadline times ten, one after another, while other orders' events keep coming.
func benchLoneDeadline(b *testing.B) {
	r := newDeadlineBench(b, 0)
	r.cfg.Machines[0].Transitions[2].After = 300 * time.Millisecond
	r.cfg.Machines[0].Ignore = []string{"note"}
	late := make(chan time.Duration, 1)
	r.register = func(c *consumer.Consumer) {
		c.Handle("m", "expire", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			if e.Key != "key--1" {
				late <- time.Since(e.Deadline)
			}
			return nil
		})
	}
	publisher, err := kafkaio.NewPublisher(r.onKafka())
	testenv.Check(b, err)
	defer publisher.Close()
	var all []time.Duration
	for key, kind := 0, "create"; len(all) < 10; key++ {
		testenv.Check(b, publisher.Publish(b.Context(), benchEvent{r.cfg.Machines[0].Topics[0], 1, kind}.of(key)))
		select {
		case d := <-late:
			all, kind = append(all, d), "create"
		case <-time.After(10 * time.Millisecond):
			kind = "note"
		}
	}
	slices.Sort(all)
	b.ReportMetric(all[len(all)/2].Seconds(), "median-s")
	b.ReportMetric(all[len(all)-1].Seconds(), "latest-s")
}
