package kafkaio_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func BenchmarkPublish(b *testing.B) {
	for _, n := range []int{1, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r := realRig(b).withTopic(8)
			p, records := r.publisher(), r.counting(n, 1, 200)
			b.ReportAllocs()
			for b.Loop() {
				check(b, p.Publish(b.Context(), records...))
			}
			b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// tap is a run that passes its records to f and keeps none.
type tap struct {
	*run
	f func([]stream.Record)
}

func (t tap) Assign(ctx context.Context, start checkpoints) (stream.Assignment, error) {
	_, err := t.run.Assign(ctx, start)
	return t, err
}

func (t tap) Deliver(_ context.Context, b stream.Batch) error {
	t.f(b.Records)
	return nil
}

// BenchmarkRead includes joining the group and leaving it.
func BenchmarkRead(b *testing.B) {
	const total = 1_000_000
	r := realRig(b).withTopic(8)
	p, records := r.publisher(), r.counting(total/100, 1, 200)
	for range 100 {
		check(b, p.Publish(b.Context(), records...))
	}
	b.ReportAllocs()
	for b.Loop() {
		r.cfg.Group = testenv.UniqueName("group")
		ctx, cancel := context.WithCancel(b.Context())
		read := 0
		check(b, r.source().Run(ctx, []string{r.topic}, tap{&run{t: b, stored: checkpoints{}}, func(records []stream.Record) {
			if read += len(records); read == total {
				cancel()
			}
		}}))
		cancel()
	}
	b.ReportMetric(float64(b.N*total)/b.Elapsed().Seconds(), "records/s")
}

// BenchmarkLatency times Publish to Deliver at 1,000 records a second, on one
// partition among 31 idle ones.
func BenchmarkLatency(b *testing.B) {
	r := realRig(b).withTopic(32)
	arrived := make(chan time.Time, 16)
	p, s := r.publisher(), r.start(nil, func(s *run) {
		s.before = func(_ context.Context, batch stream.Batch) error {
			for range batch.Records {
				arrived <- time.Now()
			}
			return nil
		}
	})
	s.awaitOwning(32)
	tick := time.Tick(time.Millisecond)
	var delays []time.Duration
	for b.Loop() {
		<-tick
		sent := time.Now()
		check(b, p.Publish(b.Context(), r.record("A", "A1")))
		delays = append(delays, (<-arrived).Sub(sent))
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkHandover times a graceful stop until the other member owns everything.
func BenchmarkHandover(b *testing.B) {
	r := realRig(b).withTopic(2)
	stays := r.start(nil)
	for b.Loop() {
		b.StopTimer()
		leaves := r.start(nil)
		leaves.awaitOwning(1)
		stays.awaitOwning(1)
		b.StartTimer()
		leaves.stop()
		stays.awaitOwning(2)
	}
}
