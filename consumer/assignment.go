package consumer

import (
	"container/list"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// assignment tracks which delivered records still lack a durable outcome.
type assignment struct {
	*session
	closing, closed atomic.Bool

	saving chan struct{} // guards saved
	saved  store.Checkpoints

	mu         sync.Mutex
	partitions map[stream.Partition]*partition
	open       int           // chunks with events in flight
	drained    chan struct{} // closed when open falls to 0 during Close
}

type partition struct {
	topicID string
	chunks  list.List // of *chunk, in offset order
	// next follows the last record taken in, and end the last in the log.
	next, end stream.Offset
	reported  bool
	// givenUp is the lowest offset that was dropped without an outcome.
	givenUp *stream.Offset
}

// chunk is a run of records that were taken in together.
type chunk struct {
	assignment *assignment
	partition  *partition
	element    *list.Element
	marks      []mark
	open       int
}

// mark is one of a chunk's records.
type mark struct {
	offset stream.Offset
	closed bool
}

func newAssignment(s *session, start store.Checkpoints) *assignment {
	a := &assignment{session: s, saving: make(chan struct{}, 1), saved: maps.Clone(start),
		partitions: map[stream.Partition]*partition{}}
	for id, at := range start {
		a.partitions[id] = &partition{topicID: at.TopicID, next: at.Offset}
	}
	return a
}

// abandoned says that the events not yet started are another owner's to do.
func (a *assignment) abandoned() bool { return a.closed.Load() || a.rewound.Load() }

// track adds a chunk, or with nil only notes how far the source has read.
func (a *assignment) track(b *stream.Batch, c *chunk, next stream.Offset) {
	a.mu.Lock()
	defer a.mu.Unlock()
	part := a.partitions[b.Partition]
	part.next, part.end, part.reported = max(part.next, next), b.End, true
	if c != nil {
		c.assignment, c.partition, c.open = a, part, len(c.marks)
		c.element = part.chunks.PushBack(c)
		a.open++
	}
}

// close ends an event's flight, with a durable outcome or not.
func (c *chunk) close(index int, durable bool) {
	a, part := c.assignment, c.partition
	a.mu.Lock()
	defer a.mu.Unlock()
	m := &c.marks[index]
	if m.closed = true; !durable && (part.givenUp == nil || m.offset < *part.givenUp) {
		part.givenUp = new(m.offset)
	}
	if c.open--; c.open > 0 {
		return
	}
	part.chunks.Remove(c.element)
	if a.open--; a.open == 0 && a.drained != nil {
		close(a.drained)
		a.drained = nil
	}
}

// safe is the first offset that lacks a durable outcome.
func (p *partition) safe() stream.Offset {
	safe := p.next
	if first := p.chunks.Front(); first != nil {
		for _, m := range first.Value.(*chunk).marks {
			if !m.closed {
				safe = m.offset
				break
			}
		}
	}
	if p.givenUp != nil {
		safe = min(safe, *p.givenUp)
	}
	return safe
}

// Safe implements stream.Assignment.
func (a *assignment) Safe() map[stream.Partition]stream.Offset {
	a.mu.Lock()
	defer a.mu.Unlock()
	safe := make(map[stream.Partition]stream.Offset, len(a.partitions))
	for id, part := range a.partitions {
		safe[id] = part.safe()
	}
	return safe
}

// lag counts by topic, and reports whether every partition is read to its end.
func (a *assignment) lag() (byTopic map[string]int64, none bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	byTopic, none = map[string]int64{}, true
	for id, part := range a.partitions {
		behind := max(0, int64(part.end-part.safe()))
		byTopic[id.Topic] += behind
		none = none && part.reported && behind == 0
	}
	return byTopic, none
}

// Close implements stream.Assignment. With a deadline it spends a third of the
// time on everything in flight, a third on the handlers already running, and
// the rest on a checkpoint.
func (a *assignment) Close(ctx context.Context) {
	drained := make(chan struct{})
	a.mu.Lock()
	if a.drained = drained; a.open == 0 {
		close(drained)
		a.drained = nil
	}
	a.mu.Unlock()
	deadline, limited := ctx.Deadline()
	a.closing.Store(limited)
	third := time.Until(deadline) / 3
	wait := func() {
		var expired <-chan time.Time
		if limited {
			expired = time.After(third)
		}
		select {
		case <-drained:
		case <-expired:
		case <-ctx.Done():
		}
	}
	if !a.rewound.Load() {
		wait()
	}
	a.closed.Store(true)
	a.p.post(a.p.stepAll)
	if !a.rewound.Load() {
		wait()
		a.checkpoint(ctx)
	}
}
