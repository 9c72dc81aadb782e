package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/test/testenv"
)

// result is one run. Micros, Allocs, Bytes and Stored are per event, and a figure that
// was not measured is zero.
type result struct {
	Events                         int
	Seconds, PerSecond             float64
	ConsumerMicros, DatabaseMicros float64
	Allocs, Bytes                  float64 `json:",omitempty"`
	Stored                         float64 `json:",omitempty"` // bytes in inorder's tables and their indexes
	PeakMiB                        float64 // of the largest process
	HoldP99Ms, PerCommit           float64 `json:",omitempty"`
	LatencyP50Ms, LatencyP99Ms     float64 `json:",omitempty"`
}

func (r result) String() string {
	s := fmt.Sprintf("%7.0f/s in %5.2f s; per event %5.1f µs, database %5.1f µs, %4.1f allocations; %3.0f MiB",
		r.PerSecond, r.Seconds, r.ConsumerMicros, r.DatabaseMicros, r.Allocs, r.PeakMiB)
	if r.PerCommit > 0 {
		s += fmt.Sprintf("; hold p99 %.1f ms, %.0f events a commit", r.HoldP99Ms, r.PerCommit)
	}
	if r.LatencyP99Ms > 0 {
		s += fmt.Sprintf("; latency p50 %.2f ms, p99 %.2f ms", r.LatencyP50Ms, r.LatencyP99Ms)
	}
	return s
}

// measure runs a trial on a new database, and fails unless the rows are right.
func (b *bench) measure(ctx context.Context, t trial) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	// Dropping the previous database made a checkpoint, so all runs start alike.
	server := b.postgres
	if t.w.onMySQL {
		server = b.mysql
	}
	database, drop, err := testenv.CreateDatabase(server)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, drop()) }()
	if t.w.onMySQL {
		return b.measureOnMySQL(ctx, t, database)
	}
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return r, err
	}
	defer pool.Close()
	if err := createTables(ctx, pool, t.w, t.contender); err != nil {
		return r, err
	}
	if r, err = b.consume(ctx, t, database); err != nil {
		return r, err
	}
	if err := pool.QueryRow(ctx, `SELECT coalesce(sum(pg_total_relation_size(oid)), 0) / $1::float8
		FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'inorder_')`, r.Events).Scan(&r.Stored); err != nil {
		return r, err
	}
	return r, pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		got, err := readRows(ctx, conn.Conn(), t.w, t.contender)
		if err != nil {
			return err
		}
		return check(got, t.want)
	})
}

// consume has the trial's processes work through its events.
func (b *bench) consume(ctx context.Context, t trial, database string) (r result, err error) {
	feed := func() error { return nil }
	if t.topic == "" {
		t.topic = testenv.UniqueName("bench-live")
		broker := testenv.Broker{Addr: b.kafka}
		if err := broker.CreateTopic(t.topic, b.partitions); err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, broker.DeleteTopic(t.topic)) }()
		client, err := b.producer(t.topic, 0)
		if err != nil {
			return r, err
		}
		defer client.Close()
		feed = func() error { return publish(ctx, client, t.w, t.events) }
	}
	runtime.GC() // now, and not during the run
	crew, err := b.startCrew(ctx, t, database)
	if err != nil {
		return r, err
	}
	defer crew.close()

	if err := crew.await(connected); err != nil {
		return r, err
	}
	crew.release()
	if err := crew.await(joined); err != nil {
		return r, err
	}
	consumers, servers := sampleCPU(crew.pids()...), sampleCPU(b.postmaster, b.mysqld)
	crew.release()
	if err := feed(); err != nil {
		return r, err
	}
	if err := crew.awaitEvents(len(t.events)); err != nil {
		return r, err
	}
	r.Events = len(t.events)
	r.ConsumerMicros = float64(sampleCPU(crew.pids()...).since(consumers).Microseconds()) / float64(r.Events)
	r.DatabaseMicros = float64(sampleCPU(b.postmaster, b.mysqld).since(servers).Microseconds()) / float64(r.Events)
	for _, pid := range crew.pids() {
		r.PeakMiB = max(r.PeakMiB, peakMiB(pid))
	}
	summaries, err := crew.finish()
	r.add(summaries)
	return r, err
}

// add takes the time from the processes' own clocks, so that how often they
// report progress does not matter.
func (r *result) add(summaries []summary) {
	all, n := summary{First: math.MaxInt64}, float64(r.Events)
	for _, s := range summaries {
		if s.First != 0 {
			all.First, all.Last = min(all.First, s.First), max(all.Last, s.Last)
		}
		all.Holds, all.Latencies = append(all.Holds, s.Holds...), append(all.Latencies, s.Latencies...)
		r.Allocs, r.Bytes = r.Allocs+float64(s.Allocs)/n, r.Bytes+float64(s.Bytes)/n
	}
	r.Seconds = time.Duration(all.Last - all.First).Seconds()
	r.PerSecond = n / r.Seconds
	if len(all.Holds) > 0 {
		r.HoldP99Ms, r.PerCommit = quantileMs(all.Holds, 0.99), n/float64(len(all.Holds))
	}
	if len(all.Latencies) > 0 {
		r.LatencyP50Ms, r.LatencyP99Ms = quantileMs(all.Latencies, 0.5), quantileMs(all.Latencies, 0.99)
	}
}

func quantileMs(samples []time.Duration, q float64) float64 {
	slices.Sort(samples)
	return samples[int(math.Ceil(q*float64(len(samples))))-1].Seconds() * 1000
}
