package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/metrics"
)

// liveSource is one partition whose batches come from a channel. It is assigned
// when the first one comes.
type liveSource struct {
	stream.Source
	batches chan []stream.Record
}

func (s liveSource) Run(ctx context.Context, topics []string, sink stream.Sink) (err error) {
	batch := stream.Batch{Partition: stream.Partition{Topic: topics[0]}}
	var assignment stream.Assignment
	for err == nil {
		select {
		case batch.Records = <-s.batches:
		case <-ctx.Done():
			return nil
		}
		if assignment == nil {
			if assignment, err = sink.Assign(ctx, map[stream.Partition]stream.Checkpoint{batch.Partition: {}}); err != nil {
				return err
			}
			defer assignment.Close(ctx)
		}
		for i := range batch.Records {
			batch.Records[i].Offset, batch.Next = batch.Next, batch.Next+1
		}
		batch.End = batch.Next
		err = assignment.Deliver(ctx, batch)
	}
	return err
}

// The real pipeline runs here on synctest's clock, so minutes pass at once.
func TestHealthTellsStuckFromBusy(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg, batches := idleConfig(t, "m"), make(chan []stream.Record)
		cfg.Source, cfg.Logger = liveSource{cfg.Source, batches}, slog.New(slog.DiscardHandler)
		cfg.Concurrency, cfg.NoTimers = 1, true // timers would poll the store through all those minutes
		c, err := consumer.New(cfg)
		check(t, err)
		unhang := make(chan struct{})
		c.Handle("m", "create", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			time.Sleep(900 * time.Millisecond)
			switch e.Key {
			case "failing":
				return errors.New("declined")
			case "hanging":
				<-unhang
			}
			return nil
		})
		expect := func(after time.Duration, status int, body string) {
			t.Helper()
			time.Sleep(after)
			w := httptest.NewRecorder()
			metrics.Health(c).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
			if w.Code != status || !strings.Contains(w.Body.String(), body) {
				t.Errorf("got %d %q, want %d %q", w.Code, w.Body, status, body)
			}
		}
		const long, ok, sick = 130 * time.Second, http.StatusOK, http.StatusServiceUnavailable

		expect(0, sick, "not running")
		(&service{Consumer: c}).start(t)
		expect(time.Second, ok, "waiting for partitions")
		expect(long, sick, "waiting for partitions")

		batches <- []stream.Record{record("gap", 2, "note"), record("failing", 1, "create")}
		expect(long, ok, "ok") // parked entities are not the process's fault
		batches <- []stream.Record{record("first", 1, "create")}
		expect(600*time.Millisecond, ok, "1 records behind") // just after a long quiet

		var backlog []stream.Record
		for i := range 160 {
			backlog = append(backlog, record(strconv.Itoa(i), 1, "create"))
		}
		batches <- backlog
		expect(long, ok, "records behind")
		time.Sleep(30 * time.Second)

		batches <- []stream.Record{record("hanging", 1, "create"), record("behind it", 1, "create")}
		expect(long, sick, "stuck: no progress")
		close(unhang)
		expect(5*time.Second, ok, "ok")
	})
}

func TestAStoreThatIsDownFailsNoScrapeAndLeaksNothing(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t)
	store, _ := postgres(t, server.URL)
	kafka := newBroker(t, "m")
	s := newService(t, consumer.Config{
		Machines: []config.Machine{machine("m")}, Source: kafka.source(t), Store: store, StopTimeout: time.Millisecond,
	})
	s.start(t)
	health := func(want string) func() error {
		return func() error {
			_, body, err := s.get(t.Context(), "/healthz")
			if body != want+"\n" {
				return errors.Join(err, fmt.Errorf("health is %q, want %q", body, want))
			}
			return nil
		}
	}
	eventually(t, health("ok: caught up"))
	eventually(t, func() error { return s.shows(t, `inorder_store_up{machine="m"} 1`) })

	check(t, server.Kill())
	eventually(t, health("ok: the store is failing, 0 records behind"))
	check(t, server.Start())
	eventually(t, health("ok: caught up"))

	check(t, server.Kill())
	kafka.publish(t, "m", record("a", 2, "note"))
	eventually(t, health("ok: the store is failing, 1 records behind"))
	eventually(t, func() error {
		return s.shows(t, `inorder_store_up{machine="m"} 0`, `inorder_lag_records{machine="m",topic="m"} 1`)
	})
	if strings.Contains(s.scrape(t), "inorder_parked_events") {
		t.Error("a gauge outlived the store")
	}

	check(t, server.Start())
	eventually(t, func() error { return s.shows(t, `inorder_parked_events{machine="m"} 1`) })
}
