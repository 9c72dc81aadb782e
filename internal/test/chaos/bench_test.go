package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

var (
	entities     = flag.Int("entities", 5_000_000, "entities in BenchmarkMemory/entities")
	parkedEvents = flag.Int("parked", 1_000_000, "parked events in BenchmarkMemory/parked")
	largeRecords = flag.Int("large", 2000, "records of 1 MiB in BenchmarkMemory/large")
)

// rig is one broker and one database, for one benchmark. Its consumers are processes
// of their own, with default settings and a handler that inserts a row.
type rig struct {
	*servers
	b *testing.B
}

func newRig(b *testing.B) rig {
	postgres := testenv.NewPostgres(b, postgresSettings...)
	kafka := testenv.NewKafka(b, append(kafkaSettings, "message.max.bytes=20000000")...)
	for _, topic := range door.Topics {
		testenv.Check(b, kafka.CreateTopic(topic, partitions))
	}
	s := new(servers)
	b.Cleanup(func() { testenv.Check(b, s.Close()) })
	testenv.Check(b, s.connect(b.Context(), postgres.URL, kafka.Addr))
	return rig{s, b}
}

func (r rig) member(index int) *testenv.Process {
	p, err := r.startMember(memberSpec{Index: index})
	return testenv.Own(r.b, p, err)
}

// send publishes n events, each legal in the initial state.
func (r rig) send(n int, value []byte, nth func(int) event) {
	testenv.Check(r.b, r.publish(r.b.Context(), func(yield func(stream.Record) bool) {
		for i := range n {
			record := newRecord(nth(i), "knock")
			if record.Value = value; !yield(record) {
				return
			}
		}
	}))
}

// await polls a count until it is as wanted, for as long as it keeps changing.
// It rests longer after a slow query, to leave the processor to the consumer.
func (r rig) await(want int, sql string, args ...any) {
	for last, since := 0, time.Now(); ; {
		began := time.Now()
		switch n := r.count(r.b.Context(), sql, args...); {
		case n == want:
			return
		case n != last:
			last, since = n, began
		case time.Since(since) > time.Minute:
			r.b.Fatalf("%s: stuck at %d, want %d", sql, n, want)
		}
		time.Sleep(max(20*time.Millisecond, 10*time.Since(began)))
	}
}

func peakMiB(b *testing.B, p *testenv.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		b.Skip("peak memory is read from Linux's /proc: ", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	testenv.Check(b, err)
	return kib / 1024
}

// BenchmarkMemory reports a consumer's peak resident memory. The consumer starts
// behind the whole backlog. Parked events lack their entities' first, which is
// sent once all are parked.
func BenchmarkMemory(b *testing.B) {
	small, large := []byte(`{"note": "`+strings.Repeat("x", 100)+`"}`), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // it must not compress
	for _, c := range []struct {
		name         string
		events, keys int
		value        []byte
		parked       bool
	}{
		{"entities", *entities, *entities, small, false},
		{"parked-one-key", *parkedEvents, 1, small, true},
		{"parked-many-keys", *parkedEvents, *parkedEvents, small, true},
		{"large", *largeRecords, *largeRecords, large, false},
		{"large-parked", *largeRecords, max(1, *largeRecords/10), large, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			first, total := 1, c.events
			if c.parked {
				first, total = 2, c.events+c.keys
			}
			peak := 0.0
			for b.Loop() {
				r := newRig(b)
				r.send(c.events, c.value, func(i int) event { return event{i % c.keys, first + i/c.keys} })
				consumer, began := r.member(0), time.Now()
				if c.parked {
					r.await(c.events, "SELECT count(*) FROM inorder_parked")
					b.ReportMetric(time.Since(began).Seconds(), "s-to-park")
					began = time.Now()
					r.send(c.keys, small, func(i int) event { return event{i, 1} })
				}
				r.await(total, "SELECT count(*) FROM effects")
				b.ReportMetric(time.Since(began).Seconds(), "s-to-apply")
				peak = max(peak, peakMiB(b, consumer))
			}
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkTakeover reports the longest time from the signal that ends one of
// two consumers until the other has applied a new event on every partition.
func BenchmarkTakeover(b *testing.B) {
	const keys = 100
	for _, c := range []struct {
		name string
		end  func(*testenv.Process) error
	}{{"graceful", (*testenv.Process).Stop}, {"kill", (*testenv.Process).Kill}} {
		b.Run(c.name, func(b *testing.B) {
			r, seq, longest := newRig(b), 0, time.Duration(0)
			probe := func() (members int) {
				seq++
				r.send(keys, []byte("{}"), func(i int) event { return event{i, seq} })
				r.await(keys, "SELECT count(*) FROM effects WHERE seq = $1", seq)
				return r.count(b.Context(), "SELECT count(DISTINCT member) FROM effects WHERE seq = $1", seq)
			}
			r.member(0)
			for b.Loop() {
				leaver := r.member(1)
				for joined := time.Now(); probe() < 2; {
					if time.Since(joined) > time.Minute {
						b.Fatal("the consumers do not share the partitions")
					}
				}
				began := time.Now()
				testenv.Check(b, c.end(leaver))
				probe()
				longest = max(longest, time.Since(began))
			}
			b.ReportMetric(longest.Seconds(), "s-to-take-over")
			b.ReportMetric(0, "ns/op")
		})
	}
}
