package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/lock"
)

const (
	// maxResources keeps a key that is passed as a resource from flooding
	// Prometheus. Further resources are reported together, as otherResource.
	maxResources  = 100
	otherResource = "other"
)

// locks holds the lock_* series.
type locks struct {
	requests, contended, timeouts *prometheus.CounterVec
	wait, hold                    *prometheus.HistogramVec

	mu    sync.RWMutex
	known map[string]bool
}

func newLocks() *locks {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &locks{
		requests:  counter("lock_requests_total", "Requests for a lock.", "resource"),
		contended: counter("lock_contended_total", "Requests that found the lock taken.", "resource"),
		timeouts:  counter("lock_timeout_total", "Waits that gave up, and leases that ran out.", "resource", "cause"),
		wait:      histogram("lock_wait_seconds", "Time from a request to its grant.", timeBuckets, "resource"),
		hold:      histogram("lock_hold_seconds", "Time from a grant to its release or loss.", timeBuckets, "resource"),
		known:     map[string]bool{},
	}
}

// label returns a resource's label. The first call starts all its series at 0,
// so that rate() sees the first timeout.
func (l *locks) label(resource string) string {
	resource = strings.ToValidUTF8(resource, "\uFFFD")
	l.mu.RLock()
	known := l.known[resource]
	l.mu.RUnlock()
	if known {
		return resource
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.known) >= maxResources && !l.known[resource] && resource != consumer.RowLock {
		resource = otherResource
	}
	if !l.known[resource] {
		l.known[resource] = true
		l.requests.WithLabelValues(resource)
		l.contended.WithLabelValues(resource)
		l.timeouts.WithLabelValues(resource, string(lock.CauseWait))
		l.timeouts.WithLabelValues(resource, string(lock.CauseLease))
		l.wait.WithLabelValues(resource)
		l.hold.WithLabelValues(resource)
	}
	return resource
}

// Requested implements [lock.Observer]. Here and in the other methods, resources
// after the first hundred share the label "other".
func (m *Metrics) Requested(resource string, n, contended int) {
	resource = m.locks.label(resource)
	m.locks.requests.WithLabelValues(resource).Add(float64(n))
	m.locks.contended.WithLabelValues(resource).Add(float64(contended))
}

// Waited implements [lock.Observer].
func (m *Metrics) Waited(resource string, d time.Duration) {
	m.locks.wait.WithLabelValues(m.locks.label(resource)).Observe(d.Seconds())
}

// Held implements [lock.Observer].
func (m *Metrics) Held(resource string, d time.Duration) {
	m.locks.hold.WithLabelValues(m.locks.label(resource)).Observe(d.Seconds())
}

// TimedOut implements [lock.Observer].
func (m *Metrics) TimedOut(resource string, cause lock.TimeoutCause) {
	m.locks.timeouts.WithLabelValues(m.locks.label(resource), string(cause)).Inc()
}
