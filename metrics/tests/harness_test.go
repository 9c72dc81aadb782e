package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/metrics"
	"github.com/inorder/inorder/statemachine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// eventually polls what cannot signal, such as Prometheus.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// machine reads the topic of its own name.
func machine(name string) config.Machine {
	return config.Machine{
		Name: name, Topics: []string{name}, Initial: "new", Ignore: []string{"view"},
		Transitions: []statemachine.Transition{
			{Event: "create", From: []string{"new"}, To: "open"},
			{Event: "note", From: []string{"open"}, To: "open"},
			{Event: "pay", From: []string{"open"}, To: "paid"},
		},
	}
}

func record(key string, seq int, eventType string) stream.Record {
	return stream.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"seq":%d,"type":%q}`, seq, eventType)}
}

func feedOf(topic string, records ...stream.Record) stream.Source {
	return &feed.Source{Topic: topic, Next: func() (r stream.Record, err error) {
		if len(records) == 0 {
			return r, io.EOF
		}
		r, records = records[0], records[1:]
		return r, nil
	}}
}

func postgres(tb testing.TB, url string) (*pgstore.Store, *pgxpool.Pool) {
	tb.Helper()
	pool, err := pgxpool.New(tb.Context(), url)
	check(tb, err)
	tb.Cleanup(pool.Close)
	check(tb, pgstore.Migrate(tb.Context(), pool))
	store, err := pgstore.New(tb.Context(), pool)
	check(tb, err)
	return store, pool
}

// broker is an in-process Kafka.
type broker struct {
	*fakekafka.Cluster
	publisher *kafkaio.Publisher
}

func newBroker(t *testing.T, topics ...string) broker {
	t.Helper()
	cluster, err := fakekafka.Start(1, topics...)
	check(t, err)
	t.Cleanup(cluster.Close)
	publisher, err := kafkaio.NewPublisher(config.Kafka{Brokers: []string{cluster.Addr}})
	check(t, err)
	t.Cleanup(func() { check(t, publisher.Close()) })
	return broker{cluster, publisher}
}

func (b broker) source(t *testing.T) stream.Source {
	t.Helper()
	source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{b.Addr}, Group: "test"})
	check(t, err)
	return source
}

func (b broker) publish(t *testing.T, topic string, records ...stream.Record) {
	t.Helper()
	for i := range records {
		records[i].Partition.Topic = topic
	}
	check(t, b.publisher.Publish(t.Context(), records...))
}

// service is a consumer with its metrics on an HTTP server.
type service struct {
	*consumer.Consumer
	metrics *metrics.Metrics
	addr    string
}

func newService(tb testing.TB, cfg consumer.Config) *service {
	tb.Helper()
	registry := prometheus.NewPedanticRegistry()
	m, err := metrics.New(registry)
	check(tb, err)
	cfg.Observer, cfg.Logger = m, slog.New(slog.DiscardHandler)
	c, err := consumer.New(cfg)
	check(tb, err)
	check(tb, m.Watch(c, cfg.Store, cfg.Machines))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", metrics.Health(c))
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	return &service{c, m, server.Listener.Addr().String()}
}

// start runs the consumer until the test ends.
func (s *service) start(t *testing.T) {
	done := make(chan error)
	go func() { done <- s.Run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func (s *service) get(ctx context.Context, path string) (status int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr+path, nil)
	if err != nil {
		return 0, "", err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return res.StatusCode, string(text), err
}

// scrape fails the test unless /metrics answers.
func (s *service) scrape(t *testing.T) string {
	t.Helper()
	status, body, err := s.get(t.Context(), "/metrics")
	if check(t, err); status != http.StatusOK {
		t.Fatalf("a scrape got status %d: %s", status, body)
	}
	return body
}

// shows reports the lines that a scrape lacks.
func (s *service) shows(t *testing.T, lines ...string) (err error) {
	t.Helper()
	body := s.scrape(t)
	for _, line := range lines {
		if !strings.Contains(body, "\n"+line+"\n") {
			series := line[:strings.LastIndexByte(line, ' ')+1]
			_, rest, _ := strings.Cut(body, "\n"+series)
			got, _, _ := strings.Cut(rest, "\n")
			err = errors.Join(err, fmt.Errorf("want %s, got %q", line, got))
		}
	}
	return err
}
