package outbox_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const patience = 30 * time.Second

var tick = consumer.Message{Type: "tick"}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// appendAll commits the messages for one key.
func appendAll(tb testing.TB, db callertest.DB, topic, key string, messages ...consumer.Message) {
	tb.Helper()
	must(tb, db.Do(func(tx *callertest.Tx) error {
		for _, m := range messages {
			if _, err := tx.Append(topic, key, m); err != nil {
				return err
			}
		}
		return nil
	}))
}

// start runs a relay until the test ends or stop is called.
func start(tb testing.TB, cfg outbox.Config) (relay *outbox.Relay, stop func()) {
	tb.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, new(logbook).logger(tb))
	relay, err := outbox.NewRelay(cfg)
	must(tb, err)
	ctx, cancel := context.WithCancel(tb.Context())
	ended := make(chan error, 1)
	go func() { ended <- relay.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(tb, <-ended)
	})
	tb.Cleanup(stop)
	return relay, stop
}

// eventually polls until check passes.
func eventually(tb testing.TB, check func() error) {
	tb.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			tb.Fatal(err)
		}
	}
}

// awaitBacklog returns the first backlog of that many messages.
func awaitBacklog(tb testing.TB, relay *outbox.Relay, messages int64) (b outbox.Backlog) {
	tb.Helper()
	eventually(tb, func() (err error) {
		if b, err = relay.Backlog(tb.Context()); err != nil {
			return err
		}
		return wantEqual(b.Messages, messages)
	})
	return b
}

func execute(tb testing.TB, db callertest.DB, sql string, args ...any) {
	tb.Helper()
	_, err := store.DriverOf(db.Store).Exec(tb.Context(), sql, args...)
	must(tb, err)
}

// pileUp gives a new key n messages in topic "a", faster than Append would.
func pileUp(tb testing.TB, db callertest.DB, key string, n int64) {
	execute(tb, db, "INSERT INTO inorder_numbers VALUES ($1, 'a', $2)", []byte(key), n)
	set := store.NewInsert("inorder_outbox", "key:bytea topic:text type:text event_id:bytea headers:bytea value:bytea seq at", "").Set(int(n))
	for seq := range n {
		set.Text(key, "a", "tick", key, "", "").Int(seq+1, time.Now().UnixMicro())
	}
	must(tb, store.DriverOf(db.Store).Run(tb.Context(), set))
}

func kafkaPublisher(tb testing.TB, addr string) *kafkaio.Publisher {
	p, err := kafkaio.NewPublisher(config.Kafka{Brokers: []string{addr}})
	must(tb, err)
	tb.Cleanup(func() { _ = p.Close() })
	return p
}

type publisherFunc func(context.Context, ...stream.Record) error

func (f publisherFunc) Publish(ctx context.Context, records ...stream.Record) error {
	return f(ctx, records...)
}

// journal is a publisher that remembers.
type journal struct {
	mu      sync.Mutex
	records []stream.Record
}

func (j *journal) Publish(_ context.Context, records ...stream.Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, records...)
	return nil
}

// through records what p acknowledged.
func (j *journal) through(p stream.Publisher) publisherFunc {
	return func(ctx context.Context, records ...stream.Record) error {
		if err := p.Publish(ctx, records...); err != nil {
			return err
		}
		return j.Publish(ctx, records...)
	}
}

func (j *journal) all() []stream.Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.records)
}

// reached returns each key's highest number, having checked that none was
// published before its predecessor.
func (j *journal) reached(t *testing.T) map[string]int {
	t.Helper()
	high := map[string]int{}
	for _, r := range j.all() {
		seq, err := strconv.Atoi(string(r.Header("seq")))
		must(t, err)
		key := string(r.Key)
		if seq > high[key]+1 {
			t.Fatalf("key %q: %d was published after %d", key, seq, high[key])
		}
		high[key] = max(high[key], seq)
	}
	return high
}

func wantEqual[T any](got, want T) error {
	if !reflect.DeepEqual(got, want) {
		return fmt.Errorf("got %+v, want %+v", got, want)
	}
	return nil
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	must(t, wantEqual(got, want))
}

// logbook keeps what a relay logs.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) logger(tb testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(io.MultiWriter(l, tb.Output()), nil))
}

func (l *logbook) has(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), words)
}

func (l *logbook) await(tb testing.TB, words string) {
	tb.Helper()
	eventually(tb, func() error { return wantEqual(l.has(words), true) })
}
