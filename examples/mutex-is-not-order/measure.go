package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/lock"
)

// An order's status is its latest row. The earlier ones stay as evidence.
const (
	createStatuses = `CREATE TABLE statuses (id integer PRIMARY KEY, order_id text, step integer, status text)`
	setStatus      = `INSERT INTO statuses (order_id, step, status) VALUES ($1, $2, $3)`
	audit          = `SELECT count(*), count(*) FILTER (WHERE following < step), count(*) FILTER (WHERE following IS NULL AND status <> 'shipped')
		FROM (SELECT step, status, lead(step) OVER (PARTITION BY order_id ORDER BY id) AS following FROM statuses)`
)

type contender func(context.Context, *sqlitestore.Store, []event, *meter) error

type result struct {
	meter
	took                     time.Duration
	writes, backwards, wrong int
}

// measure runs a contender on an empty database, and judges it by what it wrote.
func measure(ctx context.Context, consume contender, events []event) (*result, error) {
	store, err := sqlitestore.Open(ctx, sqlitestore.Memory)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, createStatuses); err != nil {
		return nil, err
	}
	r, began := &result{}, time.Now()
	if err := consume(ctx, store, events, &r.meter); err != nil {
		return nil, err
	}
	r.took = time.Since(began)
	return r, store.DB().QueryRowContext(ctx, audit).Scan(&r.writes, &r.backwards, &r.wrong)
}

// meter gathers what a dashboard would show of a lock. It is a consumer.Observer.
type meter struct {
	mu                  sync.Mutex
	requests, contended int
	waits, holds        []time.Duration
}

func (m *meter) lock(l *sync.Mutex) (unlock func()) {
	asked, contended := time.Now(), 0
	if !l.TryLock() {
		contended = 1
		l.Lock()
	}
	granted := time.Now()
	return func() {
		l.Unlock()
		m.Held("", time.Since(granted))
		m.Requested("", 1, contended)
		m.Waited("", granted.Sub(asked))
	}
}

func (m *meter) Requested(_ string, n, contended int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests, m.contended = m.requests+n, m.contended+contended
}

func (m *meter) Waited(_ string, d time.Duration)   { m.add(&m.waits, d) }
func (m *meter) Held(_ string, d time.Duration)     { m.add(&m.holds, d) }
func (m *meter) TimedOut(string, lock.TimeoutCause) {}
func (m *meter) Handled(string, time.Duration)      {}
func (m *meter) Committed(int, time.Duration)       {}

func (m *meter) add(to *[]time.Duration, d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*to = append(*to, d)
}

func (m *meter) contention() (percent float64) {
	return 100 * float64(m.contended) / float64(m.requests)
}

func p99(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)*99/100].Round(100 * time.Microsecond)
}
