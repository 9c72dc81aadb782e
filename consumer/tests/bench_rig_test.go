package consumer_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/testenv"
)

var durablePostgres = testenv.Shared(func() (*testenv.Postgres, error) {
	return testenv.StartPostgres("shared_buffers=512MB", "max_wal_size=4GB")
})

// bench is the machine "m" on an empty database, with fsync on. Each benchmark does a
// fixed amount of work: run them with -benchtime 1x.
type bench struct {
	*testing.B
	pool     *pgxpool.Pool
	cfg      consumer.Config
	register func(*consumer.Consumer)
}

func newBench(b *testing.B, machine string) *bench {
	url, drop, err := testenv.CreateDatabase(durablePostgres(b).URL)
	testenv.Check(b, err)
	pool, err := pgxpool.New(b.Context(), url)
	testenv.Check(b, err)
	b.Cleanup(func() { pool.Close(); testenv.Check(b, drop()) })
	testenv.Check(b, pgstore.Migrate(b.Context(), pool))
	s, err := pgstore.New(b.Context(), pool)
	testenv.Check(b, err)
	file, err := config.Parse("inorder.yaml", []byte("machines:\n- name: m"+machine))
	testenv.Check(b, err)
	r := &bench{b, pool, consumer.Config{Machines: file.Machines, Store: s, Logger: slog.New(slog.DiscardHandler)}, func(*consumer.Consumer) {}}
	r.exec("CREATE TABLE handled (key text, type text)")
	b.ReportMetric(0, "ns/op")
	return r
}

func insertRow(_ context.Context, e consumer.Event, w *consumer.Write) error {
	w.Exec("INSERT INTO handled (key, type) VALUES ($1, $2)", e.Key, e.Type)
	return nil
}

func (r *bench) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.pool.Exec(r.Context(), sql, args...)
	testenv.Check(r, err)
}

func (r *bench) value(sql string) (n int) {
	r.Helper()
	testenv.Check(r, r.pool.QueryRow(r.Context(), sql).Scan(&n))
	return n
}

func (r *bench) want(n int, sql string) {
	r.Helper()
	if got := r.value(sql); got != n {
		r.Fatalf("%s gives %d, not %d", sql, got, n)
	}
}

func (r *bench) consumer(source stream.Source) *consumer.Consumer {
	r.cfg.Source = source
	c, err := consumer.New(r.cfg)
	testenv.Check(r, err)
	r.register(c)
	return c
}

// consume feeds records from memory, wants n events applied, and returns how many that is a second.
func (r *bench) consume(n int, records iter.Seq[stream.Record]) (perSecond float64, _ consumer.Counts) {
	r.Helper()
	next, stop := iter.Pull(records)
	defer stop()
	c := r.consumer(&feed.Source{Topic: r.cfg.Machines[0].Topics[0], Next: func() (stream.Record, error) {
		if record, ok := next(); ok {
			return record, nil
		}
		return stream.Record{}, io.EOF
	}})
	start := time.Now()
	testenv.Check(r, c.Run(r.Context()))
	perSecond, counts := float64(n)/time.Since(start).Seconds(), c.Stats().Machines["m"]
	if counts.Events["applied"] != int64(n) {
		r.Fatalf("%d events should have been applied: %v", n, counts)
	}
	return perSecond, counts
}

// benchEvent is an event of any entity.
type benchEvent struct {
	topic string
	seq   int
	kind  string
}

func (e benchEvent) of(entity int) stream.Record {
	return stream.Record{
		Partition: stream.Partition{Topic: e.topic}, Key: strconv.AppendInt([]byte("key-"), int64(entity), 10),
		Value: fmt.Appendf(nil, `{"seq":%d,"type":%q,"cents":5}`, e.seq, e.kind),
	}
}

// lives gives each entity the events, with 5,000 entities under way at a time.
func lives(entities int, events ...benchEvent) iter.Seq[stream.Record] {
	const underWay = 5000
	return func(yield func(stream.Record) bool) {
		for first := 0; first < entities; first += underWay {
			for _, e := range events {
				for i := first; i < min(entities, first+underWay); i++ {
					if !yield(e.of(i)) {
						return
					}
				}
			}
		}
	}
}
