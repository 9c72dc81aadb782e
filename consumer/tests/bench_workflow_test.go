package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
)

// BenchmarkRunningTotal sums ten payments for each entity.
func BenchmarkRunningTotal(b *testing.B) {
	type amount struct{ Cents int64 }
	run := func(b *testing.B, entities int, sum string, register func(*consumer.Consumer)) {
		r := newBench(b, "\n  topics: [payments]")
		r.exec("CREATE TABLE totals (key text PRIMARY KEY, cents bigint)")
		r.register = register
		var events []benchEvent
		for i := range 10 {
			events = append(events, benchEvent{"payments", i + 1, "pay"})
		}
		rate, _ := r.consume(10*entities, lives(entities, events...))
		r.want(50*entities, sum)
		b.ReportMetric(rate, "events/s")
	}
	b.Run("InTx", func(b *testing.B) {
		run(b, 5000, "SELECT sum(cents) FROM totals", func(c *consumer.Consumer) {
			c.Handle("m", "*", consumer.JSON(func(_ context.Context, e consumer.Event, paid amount, w *consumer.Write) error {
				pgstore.InTx(w, func(ctx context.Context, tx pgx.Tx) error {
					var total int64
					err := tx.QueryRow(ctx, "SELECT cents FROM totals WHERE key = $1", e.Key).Scan(&total)
					if err == nil || errors.Is(err, pgx.ErrNoRows) {
						_, err = tx.Exec(ctx, "INSERT INTO totals VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET cents = $2", e.Key, total+paid.Cents)
					}
					return err
				})
				return nil
			}))
		})
	})
	b.Run("Data", func(b *testing.B) {
		run(b, 30_000, "SELECT sum((convert_from(data, 'UTF8')::json->>'Cents')::int) FROM inorder_entities", func(c *consumer.Consumer) {
			c.HandlePure("m", "*", consumer.JSONData(func(_ context.Context, _ consumer.Event, paid amount, total *amount, _ *consumer.Write) error {
				total.Cents += paid.Cents
				return nil
			}))
		})
	})
}

var benchHandlers = []struct {
	name     string
	register func(*consumer.Consumer)
}{
	{"Handle", func(c *consumer.Consumer) { c.Handle("m", "*", insertRow) }},
	{"HandlePure", func(c *consumer.Consumer) { c.HandlePure("m", "*", insertRow) }},
}

// BenchmarkSources takes orders through six events, each of which inserts a row.
func BenchmarkSources(b *testing.B) {
	const machine = `
  topics: [orders, payments, warehouse]
  initial: new
  transitions:
    - {event: create, from: new, to: draft}
    - {event: submit, from: draft, to: unpaid}
    - {event: authorize, from: unpaid, to: authorized}
    - {event: capture, from: authorized, to: paid}
    - {event: pick, from: paid, to: packed}
    - {event: deliver, from: packed, to: delivered}`
	const sourced, orders = machine + "\n  fields: {source: record.topic}", 30_000
	three := []benchEvent{
		{"orders", 1, "create"}, {"orders", 2, "submit"}, {"payments", 1, "authorize"}, {"payments", 2, "capture"},
		{"warehouse", 1, "pick"}, {"warehouse", 2, "deliver"},
	}
	var one []benchEvent
	for i, e := range three {
		one = append(one, benchEvent{"orders", i + 1, e.kind})
	}
	for _, h := range benchHandlers {
		run := func(name, machine string, events []benchEvent) {
			b.Run(h.name+"/"+name, func(b *testing.B) {
				r := newBench(b, machine)
				r.register = h.register
				rate, counts := r.consume(6*orders, lives(orders, events...))
				r.want(6*orders, "SELECT count(*) FROM handled")
				b.ReportMetric(rate, "events/s")
				b.ReportMetric(float64(counts.Events["parked"])/(6*orders), "parked/event")
			})
		}
		run("one", machine, one)
		run("three", sourced, three)
		run("early", sourced, slices.Concat(three[4:], three[2:4], three[:2]))
	}
}

// BenchmarkSourcesPerEntity has 50 entities, whose sources take turns to send an event.
func BenchmarkSourcesPerEntity(b *testing.B) {
	const entities, events = 50, 40_000
	for _, h := range benchHandlers {
		for _, sources := range []int{10, 100, 1000, 10_000} {
			b.Run(fmt.Sprint(h.name, "/", sources), func(b *testing.B) {
				r := newBench(b, "\n  topics: [orders]\n  fields: {source: header.source}")
				r.register = h.register
				turns := func(n, sources, firstSeq int) func(func(stream.Record) bool) {
					return func(yield func(stream.Record) bool) {
						for i := range n {
							turn := i / entities
							record := benchEvent{"orders", firstSeq + turn/sources, "order"}.of(i % entities)
							record.Headers = []stream.Header{{Name: "source", Value: []byte(strconv.Itoa(turn * 7919 % sources))}}
							if !yield(record) {
								return
							}
						}
					}
				}
				r.consume(10*entities, turns(10*entities, 10, 1))
				r.exec(`INSERT INTO inorder_sources (version, key, machine, source, packed)
					SELECT version, key, machine, convert_to(i::text, 'UTF8'), packed
					FROM (SELECT DISTINCT ON (key) * FROM inorder_sources) AS one, generate_series(10, $1::int - 1) AS i ORDER BY 2, 4`, sources)
				r.exec("VACUUM ANALYZE")
				rate, _ := r.consume(events, turns(events, sources, 2))
				b.ReportMetric(1e6/rate, "µs/event")
			})
		}
	}
}
