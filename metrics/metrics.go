package metrics

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inorder/inorder/consumer"
)

// timeBuckets reach from an uncontended row lock to a lease held for a long job.
var timeBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}

// Metrics is a [consumer.Observer] and a lock.Observer. One serves any number of
// consumers and lockers, concurrently.
type Metrics struct {
	locks                    *locks
	handler, commit, batches *prometheus.HistogramVec

	mu      sync.Mutex
	watched []*watched // only appended to
}

var _ consumer.Observer = (*Metrics)(nil)

// New registers the series with reg. It fails if reg has them already, and then
// leaves reg as it was.
func New(reg prometheus.Registerer) (*Metrics, error) {
	if reg == nil {
		return nil, errors.New("metrics: a Registerer is required, such as prometheus.DefaultRegisterer")
	}
	m := &Metrics{
		locks:   newLocks(),
		handler: histogram("inorder_handler_seconds", "Time of one run of a handler or hook.", timeBuckets, "machine"),
		commit:  histogram("inorder_commit_seconds", "Time of one group commit.", timeBuckets),
		batches: histogram("inorder_batch_entities", "Entities in one group commit.", prometheus.ExponentialBuckets(1, 2, 12)),
	}
	all := collectors{
		m.locks.requests, m.locks.contended, m.locks.timeouts, m.locks.wait, m.locks.hold,
		m.handler, m.commit, m.batches, consumers{m},
	}
	if err := reg.Register(all); err != nil {
		return nil, fmt.Errorf("metrics: register (a registry takes one Metrics, which consumers and lockers share): %w", err)
	}
	return m, nil
}

// Handled implements [consumer.Observer].
func (m *Metrics) Handled(machine string, d time.Duration) {
	m.handler.WithLabelValues(machine).Observe(d.Seconds())
}

// Committed implements [consumer.Observer].
func (m *Metrics) Committed(entities int, d time.Duration) {
	m.commit.WithLabelValues().Observe(d.Seconds())
	m.batches.WithLabelValues().Observe(float64(entities))
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// collectors register together or not at all.
type collectors []prometheus.Collector

func (all collectors) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range all {
		c.Describe(ch)
	}
}

func (all collectors) Collect(ch chan<- prometheus.Metric) {
	for _, c := range all {
		c.Collect(ch)
	}
}
