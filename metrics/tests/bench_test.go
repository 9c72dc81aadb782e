package metrics_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

// BenchmarkOverhead consumes the same log into Postgres with and without metrics,
// in turns, so that both meet the same noise. Every event has an empty handler and
// a scrape comes each second, which is the worst case for metrics.
//
//	go test ./metrics/tests -run '^$' -bench Overhead -benchtime 30x
func BenchmarkOverhead(b *testing.B) {
	const events = 20000
	store, pool := postgres(b, testenv.PostgresURL(b))
	records := make([]stream.Record, events)
	for i := range records {
		seq := i/(events/4) + 1
		records[i] = record(strconv.Itoa(i%(events/4)), seq, []string{"create", "note", "note", "pay"}[seq-1])
	}
	var with, without, extra []float64
	for round := 0; b.Loop(); round++ {
		seconds := map[bool]float64{}
		for _, measured := range []bool{round%2 == 0, round%2 != 0} {
			_, err := pool.Exec(b.Context(), "TRUNCATE inorder_entities, inorder_history")
			check(b, err)
			cfg := consumer.Config{Machines: []config.Machine{machine("m")}, Source: feedOf("m", records...), Store: store}
			seconds[measured] = timeRun(b, cfg, measured, events).Seconds()
		}
		with, without = append(with, events/seconds[true]), append(without, events/seconds[false])
		extra = append(extra, 100*(seconds[true]/seconds[false]-1))
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(median(without), "events/s-without")
	b.ReportMetric(median(with), "events/s-with")
	b.ReportMetric(median(extra), "%-overhead")
}

func timeRun(b *testing.B, cfg consumer.Config, measured bool, events int64) time.Duration {
	c, err := consumer.New(cfg)
	check(b, err)
	if measured {
		s := newService(b, cfg)
		c = s.Consumer
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		go func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				if _, _, err := s.get(ctx, "/metrics"); err != nil && ctx.Err() == nil {
					b.Error(err)
				}
			}
		}()
	}
	for _, eventType := range []string{"create", "note", "pay"} {
		c.Handle("m", eventType, func(context.Context, consumer.Event, *consumer.Write) error { return nil })
	}
	began := time.Now()
	check(b, c.Run(b.Context()))
	took := time.Since(began)
	if applied := c.Stats().Machines["m"].Events["applied"]; applied != events {
		b.Fatalf("%d events were applied, want %d", applied, events)
	}
	return took
}

// BenchmarkHandled is the only cost that metrics add to each event.
func BenchmarkHandled(b *testing.B) {
	m := newService(b, idleConfig(b, "m")).metrics
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			m.Handled("m", time.Millisecond)
		}
	})
}
