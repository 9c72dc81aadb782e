package pipeline

import "sync"

// queue is first in, first out.
type queue[T any] struct{ items []T }

func (q *queue[T]) push(item T) { q.items = append(q.items, item) }

func (q *queue[T]) len() int { return len(q.items) }

func (q *queue[T]) peek() T { return q.items[0] }

func (q *queue[T]) pop() T {
	item := q.items[0]
	clear(q.items[:1])
	q.items = q.items[1:]
	return item
}

// take pops items until their weights reach limit.
func (q *queue[T]) take(limit int, weigh func(T) int) (taken []T, weight int) {
	n := 0
	for ; n < len(q.items) && weight < limit; n++ {
		weight += weigh(q.items[n])
	}
	taken = append(taken, q.items[:n]...)
	clear(q.items[:n])
	q.items = q.items[n:]
	return taken, weight
}

// mailbox carries jobs to the loop. It needs no bound of its own, since each job
// stands for work that already has one.
type mailbox struct {
	mu     sync.Mutex
	jobs   []func()
	signal chan struct{}
}

func (m *mailbox) put(job func()) {
	m.mu.Lock()
	m.jobs = append(m.jobs, job)
	first := len(m.jobs) == 1
	m.mu.Unlock()
	if first {
		notify(m.signal)
	}
}

// swap returns the waiting jobs, and reuses the slice of those that are done.
func (m *mailbox) swap(done []func()) []func() {
	clear(done)
	m.mu.Lock()
	defer m.mu.Unlock()
	jobs := m.jobs
	m.jobs = done[:0]
	return jobs
}
