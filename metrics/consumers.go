package metrics

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
)

var (
	violationsDesc = describe("order_violation_total", "Events that broke their entity's order or its machine.", "kind")
	eventsDesc     = describe("inorder_events_total", "Records by outcome. A parked one is counted again later.", "outcome")
	fencedDesc     = describe("inorder_fenced_total", "Writes that the store refused as outdated.")
	truncatedDesc  = describe("inorder_truncations_total", "Times that a partition lost records which had been read.")
	lagDesc        = describe("inorder_lag_records", "Offsets in this process's partitions that lack a durable outcome.", "topic")
	aliveDesc      = describe("inorder_alive_timestamp_seconds", "When the consumer last made progress or had nothing to wait for.")
	throttledDesc  = describe("inorder_throttled", "1 while reading is slowed because most handlers fail.")
	rebuildingDesc = describe("inorder_rebuilding", "1 while a rebuild is in that stage.", "stage")
	activeDesc     = prometheus.NewDesc("inorder_active_entities", "Entities with work in flight in this process.", nil, nil)
)

// describe declares a series whose first label is the machine.
func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"machine"}, labels...), nil)
}

// watched is one machine and the consumer that feeds it.
type watched struct {
	name     string
	topics   []string
	consumer *consumer.Consumer
	backlog  *backlogCache
}

// Watch adds the counters of c, which start at 0, and the gauges of its store.
// The store and the machines are those that c was made with. For timings, m must
// also be its Observer. Watch may be called for several consumers, but only once
// for a machine's name.
//
// Watch does no I/O and needs no undoing: the store is read only for scrapes, at
// most once a second, and less often if reading is slow. A scrape waits for it
// for 100 ms at most, and otherwise gets the previous reading. While reading
// fails, inorder_store_up is 0 and the store's other gauges are absent.
func (m *Metrics) Watch(c *consumer.Consumer, store consumer.Store, machines []config.Machine) error {
	added, err := newWatched(c, store, machines)
	if err != nil {
		return fmt.Errorf("metrics: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range added {
		if slices.ContainsFunc(m.watched, func(old *watched) bool { return old.name == w.name }) {
			return fmt.Errorf("metrics: machine %q is watched already", w.name)
		}
	}
	m.watched = append(m.watched, added...)
	m.locks.label(consumer.RowLock)
	m.commit.WithLabelValues()
	m.batches.WithLabelValues()
	for _, w := range added {
		m.handler.WithLabelValues(w.name)
	}
	return nil
}

func newWatched(c *consumer.Consumer, store consumer.Store, machines []config.Machine) ([]*watched, error) {
	if c == nil || store == nil {
		return nil, errors.New("a consumer and its store are required")
	}
	var all []*watched
	var given []string
	for _, machine := range machines {
		a, err := admin.New(store, machine)
		if err != nil {
			return nil, err
		}
		given = append(given, machine.Name)
		all = append(all, &watched{machine.Name, slices.Clone(machine.Topics), c, &backlogCache{read: readerOf(a, store)}})
	}
	slices.Sort(given)
	if fed := slices.Sorted(maps.Keys(c.Stats().Machines)); !slices.Equal(given, fed) {
		return nil, fmt.Errorf("the machines are %q, but the consumer has %q", given, fed)
	}
	return all, nil
}

// consumers collects what is watched, at the time of a scrape.
type consumers struct{ *Metrics }

func (consumers) Describe(ch chan<- *prometheus.Desc) {
	own := []*prometheus.Desc{violationsDesc, eventsDesc, fencedDesc, truncatedDesc, lagDesc, aliveDesc, throttledDesc, rebuildingDesc, activeDesc}
	for _, desc := range slices.Concat(own, backlogDescs) {
		ch <- desc
	}
}

func (c consumers) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	all := c.watched
	c.mu.Unlock()

	var stores sync.WaitGroup
	defer stores.Wait()
	stats, active := map[*consumer.Consumer]consumer.Stats{}, 0
	for _, w := range all {
		s, seen := stats[w.consumer]
		if !seen {
			s = w.consumer.Stats()
			stats[w.consumer], active = s, active+s.Active
		}
		out := sampler{ch, w.name}
		out.counts(s.Machines[w.name])
		out.flow(s.Flow, w.topics)
		stores.Go(func() { out.backlog(w.backlog.get()) })
	}
	if len(all) > 0 {
		ch <- prometheus.MustNewConstMetric(activeDesc, prometheus.GaugeValue, float64(active))
	}
}

// sampler writes one machine's samples to a scrape.
type sampler struct {
	ch      chan<- prometheus.Metric
	machine string
}

func (s sampler) put(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, append([]string{s.machine}, labels...)...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.ch <- metric
}

func (s sampler) counter(desc *prometheus.Desc, n int64, labels ...string) {
	s.put(desc, prometheus.CounterValue, float64(n), labels)
}

func (s sampler) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.put(desc, prometheus.GaugeValue, value, labels)
}

func (s sampler) flag(desc *prometheus.Desc, set bool, labels ...string) {
	if set {
		s.gauge(desc, 1, labels...)
	} else {
		s.gauge(desc, 0, labels...)
	}
}

func (s sampler) counts(c consumer.Counts) {
	for kind, n := range c.Violations {
		s.counter(violationsDesc, n, kind)
	}
	for outcome, n := range c.Events {
		s.counter(eventsDesc, n, outcome)
	}
	s.counter(fencedDesc, c.Fenced)
	s.counter(truncatedDesc, c.Truncations)
}

func (s sampler) flow(f consumer.Flow, topics []string) {
	for _, topic := range topics {
		s.gauge(lagDesc, float64(f.MachineLag[s.machine][topic]), topic)
	}
	for _, stage := range []string{"finishing", "clearing", "replaying"} {
		s.flag(rebuildingDesc, f.Rebuilding[s.machine] == stage, stage)
	}
	s.flag(throttledDesc, f.Throttled)
	if !f.Alive.IsZero() { // it has run
		s.gauge(aliveDesc, float64(f.Alive.UnixMilli())/1000)
	}
}
