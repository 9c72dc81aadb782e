package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock/rowlock"
)

// site is a service in trouble, watched by a real Prometheus with the shipped
// rules. Each machine has its own kind of trouble.
type site struct {
	*service
	broker
	store      consumer.Store
	pool       *pgxpool.Pool
	prometheus v1.API
	alerts     map[string]string
	fixed      atomic.Bool // the payment handler works again
}

func newSite(t *testing.T) *site {
	s := &site{broker: newBroker(t, "lost", "failing", "restarted"), alerts: rules(t, "../rules/alerts.yml")}
	s.store, s.pool = postgres(t, testenv.PostgresURL(t))
	cfg := consumer.Config{
		Machines: []config.Machine{machine("lost"), machine("failing"), machine("restarted")},
		Source:   s.source(t), Store: s.store, RetryMin: time.Hour,
		// Whatever this consumer parks has waited for 20 minutes at once.
		Now: func() time.Time { return time.Now().Add(-20 * time.Minute) },
	}
	cfg.Machines[0].Sequence.GapTimeout = 100 * time.Millisecond
	s.service = newService(t, cfg)
	s.Handle("failing", "pay", func(context.Context, consumer.Event, *consumer.Write) error {
		if !s.fixed.Load() {
			return errors.New("the gateway is down")
		}
		return nil
	})
	s.start(t)
	replica := newService(t, cfg) // it reports the same store, and consumes nothing

	server := testenv.NewPrometheus(t, []string{s.addr, replica.addr, stalledService(t).addr}, ruleFiles...)
	client, err := api.NewClient(api.Config{Address: server.URL})
	check(t, err)
	s.prometheus = v1.NewAPI(client)
	return s
}

// stalledService has a record to consume, and has lost its store.
func stalledService(t *testing.T) *service {
	cfg, batches := idleConfig(t, "stalled"), make(chan []stream.Record)
	cfg.Source, cfg.StopTimeout = liveSource{cfg.Source, batches}, time.Millisecond
	s := newService(t, cfg)
	s.start(t)
	batches <- nil
	batches <- nil // taken only once the partition is assigned, which needs the store
	check(t, cfg.Store.(*sqlitestore.Store).Close())
	batches <- []stream.Record{record("a", 1, "create")}
	return s
}

// await waits until expr, evaluated that far ahead, has samples that satisfy ok.
func (s *site) await(t *testing.T, expr string, ahead time.Duration, ok func(model.Vector) bool) {
	t.Helper()
	eventually(t, func() error {
		value, _, _, err := s.prometheus.Query(t.Context(), expr, time.Now().Add(ahead))
		if check(t, err); !ok(value.(model.Vector)) {
			return fmt.Errorf("%s\ngives [%v]", expr, value)
		}
		return nil
	})
}

func hasData(v model.Vector) bool {
	return slices.ContainsFunc(v, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) })
}

func of(label model.LabelName, value string, v model.Vector) model.Vector {
	return slices.DeleteFunc(v, func(s *model.Sample) bool { return string(s.Metric[label]) != value })
}

func TestOnCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.await(t, "sum(up) == 3", 0, hasData) // counters must be seen at 0 first

	s.publish(t, "lost", record("k", 1, "create"), record("k", 3, "note"), record("k", 4, "pay"))
	s.publish(t, "failing", record("k", 1, "create"), record("k", 2, "pay"), record("k", 3, "view"))
	s.publish(t, "restarted", record("k", 1, "create"), record("k", 2, "view"), record("k", 3, "view"),
		record("k", 1, "note"), record("k", 2, "note"), record("k", 3, "pay"))
	s.holdALockTooLong(t)

	for _, incident := range []incident{
		{machine: "lost", alert: "InorderGapOld", entities: 1, repair: "skip", do: (*admin.Admin).Skip},
		{machine: "failing", alert: "InorderEntitiesHeld", entities: 1, repair: "retry", do: (*admin.Admin).Retry},
		{machine: "restarted", alert: "InorderViolationsRising", repair: "reset", do: (*admin.Admin).Reset},
	} {
		t.Run(incident.machine, func(t *testing.T) { s.walk(t, incident) })
	}
	t.Run("other alerts", s.otherAlerts)
	t.Run("rules and panels have data", s.queries)
}

type incident struct {
	machine, alert, repair string
	entities               model.SampleValue // the alert's value, if it counts entities
	do                     func(*admin.Admin, context.Context, admin.Request) (admin.Receipt, error)
}

// walk goes from an alert to its explanation, its repair and its end.
func (s *site) walk(t *testing.T, i incident) {
	s.await(t, s.alerts[i.alert], 0, func(v model.Vector) bool {
		v = of("machine", i.machine, v)
		return len(v) == 1 && (i.entities == 0 || v[0].Value == i.entities) // not doubled by the replica
	})
	a, err := admin.New(s.store, machine(i.machine))
	check(t, err)
	before, err := a.Explain(t.Context(), "k", admin.ExplainOptions{})
	check(t, err)
	if before.State != "open" || len(before.Remedies) == 0 || before.Remedies[0].Action != i.repair {
		t.Fatalf("want %s as the first remedy: %+v", i.repair, before)
	}
	s.fixed.Store(true) // the next retry is an hour away
	_, err = i.do(a, t.Context(), admin.Request{Key: "k", Reason: i.alert})
	check(t, err)
	eventually(t, func() error {
		after, err := a.Explain(t.Context(), "k", admin.ExplainOptions{})
		if err == nil && (after.State != "paid" || after.Wait != nil) {
			err = fmt.Errorf("not drained: %+v", after)
		}
		return err
	})

	if i.entities > 0 {
		s.await(t, fmt.Sprintf("sum(inorder_parked_events{machine=%q}) == 0", i.machine), 0, hasData)
		s.await(t, s.alerts[i.alert], 0, func(v model.Vector) bool { return len(of("machine", i.machine, v)) == 0 })
		return
	}
	// This alert ends once its window has passed the violations. Further events
	// must now be applied, and the window that begins after them must be clean.
	s.publish(t, i.machine, record("k", 4, "view"))
	s.await(t, fmt.Sprintf(`sum(inorder_events_total{machine=%q,outcome="ignored"}) == 3`, i.machine), 0, hasData)
	window := rules(t, "../rules/recording.yml")["kind:order_violation:increase10m"]
	s.await(t, window, 10*time.Minute-time.Second, func(v model.Vector) bool {
		v = of("kind", "conflict", of("machine", i.machine, v))
		return len(v) == 1 && v[0].Value == 0
	})
}

// holdALockTooLong gives a service's own row lock a long tail.
func (s *site) holdALockTooLong(t *testing.T) {
	_, err := s.pool.Exec(t.Context(), "CREATE TABLE stock AS SELECT 1 AS id")
	check(t, err)
	locker, err := rowlock.New[int](s.pool, rowlock.Config{
		Table: pgx.Identifier{"stock"}, Column: "id", Hold: time.Minute, Observer: s.metrics,
	})
	check(t, err)
	hold := func(d time.Duration) {
		check(t, locker.Do(t.Context(), []int{1}, func(context.Context, pgx.Tx) error { time.Sleep(d); return nil }))
	}
	hold(0)
	s.await(t, `lock_requests_total{resource="stock"}`, 0, hasData)
	for range 10 {
		hold(0)
	}
	hold(1100 * time.Millisecond)
}

func (s *site) otherAlerts(t *testing.T) {
	only := func(label model.LabelName, value string) func(model.Vector) bool {
		return func(v model.Vector) bool { return len(v) == 1 && len(of(label, value, v)) == 1 }
	}
	s.await(t, s.alerts["LockHoldTailLong"], 0, func(v model.Vector) bool { return len(of("resource", "stock", v)) == 1 })
	s.await(t, s.alerts["InorderStoreUnreadable"], 0, only("machine", "stalled"))
	// Looking ahead shortens the alert's two minutes to five seconds.
	s.await(t, s.alerts["InorderStalled"], 115*time.Second, only("machine", "stalled"))
}

func (s *site) queries(t *testing.T) {
	for name := range rules(t, "../rules/recording.yml") {
		s.await(t, name, 0, hasData)
	}
	var board struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	decode(t, "../grafana/dashboard.json", &board)
	if len(board.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	variables := strings.NewReplacer("$job", ".+", "$machine", ".+", "$__rate_interval", "5m")
	for _, panel := range board.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			s.await(t, variables.Replace(target.Expr), 0, hasData)
		}
	}
}
