// Package admintest fills a store through a real consumer, for the tests of the
// operator's tools.
package admintest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

// Orders returns a machine for a shop's orders.
func Orders() config.Machine {
	move := func(event, to string, from ...string) statemachine.Transition {
		return statemachine.Transition{Event: event, From: from, To: to}
	}
	return config.Machine{
		Name: "order", Topics: []string{"orders"}, Initial: "new", Ignore: []string{"note"},
		Transitions: []statemachine.Transition{
			move("create", "created", "new"),
			move("edit", "created", "created"),
			move("pay", "paid", "created"),
			move("ship", "shipped", "paid"),
			move("scan", "shipped", "shipped"),
			move("bounce", "paid", "shipped"),
			move("deliver", "delivered", "shipped"),
			move("cancel", "cancelled", "created", "paid"),
			move("refund", "refunded", "delivered"),
		},
	}
}

// SQLite returns an empty store that lasts as long as the test.
func SQLite(tb testing.TB) *sqlitestore.Store {
	tb.Helper()
	s, err := sqlitestore.Open(tb.Context(), testenv.SQLiteFile(tb, "inorder.db"))
	testenv.Check(tb, err)
	tb.Cleanup(func() { testenv.Check(tb, s.Close()) })
	return s
}

// Postgres returns an empty store in the database at url, in a schema of its own.
func Postgres(tb testing.TB, url string) *pgstore.Store {
	tb.Helper()
	return postgres(tb, url, pgstore.Schema(testenv.UniqueName("shop")))
}

// SharedPostgres is [Postgres] in a new database on the server that the package's tests share.
func SharedPostgres(tb testing.TB) *pgstore.Store {
	tb.Helper()
	return postgres(tb, testenv.MigratedPostgresURL(tb, "shop"), pgstore.Schema("shop"))
}

func postgres(tb testing.TB, url string, schema pgstore.Option) *pgstore.Store {
	tb.Helper()
	pool, err := pgxpool.New(tb.Context(), url)
	testenv.Check(tb, err)
	tb.Cleanup(pool.Close)
	testenv.Check(tb, pgstore.Migrate(tb.Context(), pool, schema))
	s, err := pgstore.New(tb.Context(), pool, schema)
	testenv.Check(tb, err)
	return s
}

// EachStore runs fn on every kind of store.
func EachStore(t *testing.T, fn func(*testing.T, consumer.Store)) {
	t.Run("sqlite", func(t *testing.T) { fn(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { fn(t, SharedPostgres(t)) })
	t.Run("mysql", func(t *testing.T) { fn(t, testenv.MySQLStore(t, testenv.MySQLURL(t))) })
}

// Service runs consumers on a store. A failed event is not retried by itself
// within a test.
type Service struct {
	TB       testing.TB
	Store    consumer.Store
	Machine  config.Machine
	Handlers map[string]consumer.Handler
	OnReject consumer.RejectHook
	// Ago sets the clocks of consumers and records back.
	Ago time.Duration

	offset atomic.Int64
}

// Record makes a record whose number and type are in headers.
func (s *Service) Record(key, seq, eventType, value string) stream.Record {
	return stream.Record{
		Partition: stream.Partition{Topic: "orders"}, Offset: stream.Offset(s.offset.Add(1)),
		Time: time.Now().Add(-s.Ago), Key: []byte(key), Value: []byte(value),
		Headers: []stream.Header{{Name: "seq", Value: []byte(seq)}, {Name: "type", Value: []byte(eventType)}},
	}
}

// Records makes a key's records from a script such as "1:create 2:pay". A third
// part, as in "3:edit:x", varies the payload. A number may follow its source, as in "bank.1:pay".
func (s *Service) Records(key, script string) (records []stream.Record) {
	for event := range strings.FieldsSeq(script) {
		parts := strings.Split(event, ":")
		dot := strings.LastIndex(parts[0], ".")
		r := s.Record(key, parts[0][dot+1:], parts[1], fmt.Sprintf(`{"secret":%q}`, event))
		if dot >= 0 {
			r.Headers = append(r.Headers, stream.Header{Name: "source", Value: []byte(parts[0][:dot])})
		}
		records = append(records, r)
	}
	return records
}

// Send consumes a script's events, and returns their records.
func (s *Service) Send(key, script string) []stream.Record {
	s.TB.Helper()
	records := s.Records(key, script)
	s.Consume(records...)
	return records
}

// Consume runs a consumer until it has done the records and all that is due,
// repairs included. It returns what it counted.
func (s *Service) Consume(records ...stream.Record) consumer.Stats {
	s.TB.Helper()
	ctx, cancel := context.WithTimeout(s.TB.Context(), 2*time.Minute)
	defer cancel()
	c := s.consumer(func() (r stream.Record, err error) {
		if len(records) == 0 {
			return r, io.EOF
		}
		r, records = records[0], records[1:]
		return r, nil
	})
	testenv.Check(s.TB, c.Run(ctx))
	testenv.Check(s.TB, ctx.Err())
	return c.Stats()
}

// Start runs a consumer that gets no records, until the test ends.
func (s *Service) Start() {
	ended := make(chan error)
	c := s.consumer(func() (stream.Record, error) {
		<-s.TB.Context().Done()
		return stream.Record{}, io.EOF
	})
	go func() { ended <- c.Run(s.TB.Context()) }()
	s.TB.Cleanup(func() {
		if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
			s.TB.Error(err)
		}
	})
}

func (s *Service) consumer(next func() (stream.Record, error)) *consumer.Consumer {
	s.TB.Helper()
	ago := s.Ago
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{s.Machine}, Store: s.Store, Source: &feed.Source{Topic: "orders", Next: next},
		Logger:   slog.New(slog.NewTextHandler(s.TB.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		RetryMin: 1000 * time.Hour, Now: func() time.Time { return time.Now().Add(-ago) },
	})
	testenv.Check(s.TB, err)
	for eventType, h := range s.Handlers {
		c.Handle(s.Machine.Name, eventType, h)
	}
	if s.OnReject != nil {
		c.OnReject(s.Machine.Name, s.OnReject)
	}
	return c
}
