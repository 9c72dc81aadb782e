package metrics_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/metrics"
)

func idleConfig(t testing.TB, name string) consumer.Config {
	t.Helper()
	store, err := sqlitestore.Open(t.Context(), sqlitestore.Memory)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return consumer.Config{Machines: []config.Machine{machine(name)}, Source: feedOf(name), Store: store}
}

func TestSeriesStartAtZero(t *testing.T) {
	s := newService(t, idleConfig(t, "order"))
	want := []string{
		`inorder_fenced_total{machine="order"} 0`,
		`inorder_truncations_total{machine="order"} 0`,
		`inorder_lag_records{machine="order",topic="order"} 0`,
		`lock_timeout_total{cause="wait",resource="inorder_entity"} 0`,
		`lock_hold_seconds_count{resource="inorder_entity"} 0`,
	}
	for _, kind := range strings.Fields("gap gap_timeout conflict stale unknown_event illegal_transition partition_change") {
		want = append(want, fmt.Sprintf(`order_violation_total{kind=%q,machine="order"} 0`, kind))
	}
	check(t, s.shows(t, want...))
}

func TestEverySeriesIsWellFormedAndDocumented(t *testing.T) {
	s := newService(t, idleConfig(t, "order"))
	check(t, s.Run(t.Context()))
	eventually(t, func() error { return s.shows(t, `inorder_store_up{machine="order"} 1`) })
	manual, err := os.ReadFile("../../docs/monitoring.md")
	check(t, err)
	body := s.scrape(t)
	for line := range strings.Lines(body) {
		if rest, ok := strings.CutPrefix(line, "# TYPE "); ok {
			if name := strings.Fields(rest)[0]; !strings.Contains(string(manual), "| `"+name+"`") {
				t.Errorf("docs/monitoring.md does not list %s", name)
			}
		}
	}
	promtool(t, body, "check", "metrics")
}

// scrambled returns a log in which events overtake each other, repeat, get lost
// and break the machine, and how many of its records are repeats.
func scrambled(seed uint64) (records []stream.Record, repeats int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for entity := range 400 {
		key := "secret-" + strconv.Itoa(entity)
		types := []string{"create", "note", "view", "note", "pay"}
		switch entity % 20 {
		case 0:
			types[3] = "create"
		case 1:
			types[3] = "secret-type"
		case 2:
			records = append(records, record(key, 2, "view"))
		case 3:
			records = append(records, stream.Record{Key: []byte(key), Value: []byte("{")})
		case 4:
			records = append(records, record(key, 7, "view"))
		}
		for i, eventType := range types {
			records = append(records, record(key, i+1, eventType))
			if random.IntN(10) == 0 {
				records, repeats = append(records, record(key, i+1, eventType)), repeats+1
			}
		}
	}
	random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	return records, repeats
}

func TestScrapedCountersEqualTheStoresRows(t *testing.T) {
	t.Parallel()
	store, pool := postgres(t, testenv.PostgresURL(t))
	records, repeats := scrambled(1)
	s := newService(t, consumer.Config{Machines: []config.Machine{machine("m")}, Source: feedOf("m", records...), Store: store})
	check(t, s.Run(t.Context()))

	const unplanned = -1
	want := []string{`inorder_events_total{machine="m",outcome="duplicate"} ` + strconv.Itoa(repeats)}
	operator, err := admin.New(store, machine("m"))
	check(t, err)
	var history strings.Builder
	check(t, operator.Export(t.Context(), admin.History, &history))
	for _, outcome := range []string{"applied", "ignored"} {
		steps := strings.Count(history.String(), `"outcome":"`+outcome+`"`)
		if steps == 0 {
			t.Errorf("no step is %s", outcome)
		}
		want = append(want, `inorder_events_total{machine="m",outcome="`+outcome+`"} `+strconv.Itoa(steps))
	}
	for _, c := range []struct {
		series, rows string
		planted      int
	}{
		{`inorder_events_total{machine="m",outcome="rejected"}`, "rejected", 40},
		{`inorder_events_total{machine="m",outcome="malformed"}`, "malformed", 20},
		{`order_violation_total{kind="gap",machine="m"}`, "violations WHERE kind = 'gap'", unplanned},
		{`order_violation_total{kind="conflict",machine="m"}`, "violations WHERE kind = 'conflict'", 20},
		{`order_violation_total{kind="illegal_transition",machine="m"}`, "violations WHERE kind = 'illegal_transition'", 20},
		{`order_violation_total{kind="unknown_event",machine="m"}`, "violations WHERE kind = 'unknown_event'", 20},
		{`inorder_parked_events{machine="m"}`, "parked", 60},
		{`inorder_waiting_entities{machine="m",reason="gap"}`, "waits WHERE kind = 'gap'", 20},
		{`inorder_held_entities{machine="m"}`, "waits WHERE kind = 'unknown_event'", 20},
	} {
		var rows int
		check(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM inorder_"+c.rows).Scan(&rows))
		if rows == 0 || c.planted != unplanned && rows != c.planted {
			t.Errorf("%s has %d rows; %d were planted", c.rows, rows, c.planted)
		}
		want = append(want, c.series+" "+strconv.Itoa(rows))
	}
	eventually(t, func() error { return s.shows(t, want...) })
	if strings.Contains(s.scrape(t), "secret") {
		t.Error("a key or an undeclared type is in a label")
	}
}

func TestLocksAloneKeepTheirLabelsBounded(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	m, err := metrics.New(registry)
	check(t, err)
	m.TimedOut("not \xff text", lock.CauseLease)
	for key := range 1000 {
		m.Held("order:"+strconv.Itoa(key), time.Second)
	}
	if n, err := testutil.GatherAndCount(registry, "lock_requests_total"); err != nil || n != 101 {
		t.Errorf("%d resources, want 100 and other (%v)", n, err)
	}
	families, err := registry.Gather()
	check(t, err)
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "lock_") {
			t.Errorf("a program with no consumer has %s", family.GetName())
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	refused := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	_, err := metrics.New(nil)
	refused(err, "Registerer is required")
	registry := prometheus.NewRegistry()
	_, err = metrics.New(registry)
	check(t, err)
	_, err = metrics.New(registry)
	refused(err, "takes one Metrics")

	order, refund := idleConfig(t, "order"), idleConfig(t, "refund")
	s := newService(t, order)
	second, err := consumer.New(refund)
	check(t, err)
	refused(s.metrics.Watch(nil, order.Store, order.Machines), "required")
	refused(s.metrics.Watch(s.Consumer, order.Store, order.Machines), "watched already")
	refused(s.metrics.Watch(second, refund.Store, order.Machines), `the consumer has ["refund"]`)
	check(t, s.metrics.Watch(second, refund.Store, refund.Machines))
	check(t, s.shows(t, `inorder_fenced_total{machine="order"} 0`, `inorder_fenced_total{machine="refund"} 0`))
}
