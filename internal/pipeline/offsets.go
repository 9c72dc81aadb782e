package pipeline

import (
	"container/list"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// assignment tracks which delivered records still lack a durable outcome.
type assignment struct {
	*session
	tenure entity.Tenure

	saving gate // guards saved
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
	// terms says from which offset on each leader wrote what was read.
	terms []termStart
}

type termStart struct {
	term stream.Term
	from stream.Offset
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
	a := &assignment{session: s, tenure: entity.Tenure(s.tenure.Add(1)), saving: newGate(), saved: maps.Clone(start),
		partitions: map[stream.Partition]*partition{}}
	for id, at := range start {
		a.partitions[id] = &partition{topicID: at.TopicID, next: at.Offset, terms: []termStart{{at.Term, -1}}}
	}
	return a
}

// track makes a chunk of records, if there are any, and notes how far the source has read.
func (a *assignment) track(b *stream.Batch, records []*record, next stream.Offset) {
	a.mu.Lock()
	defer a.mu.Unlock()
	part := a.partitions[b.Partition]
	if next > part.next && b.Term != part.terms[len(part.terms)-1].term {
		part.terms = append(part.terms, termStart{b.Term, part.next})
	}
	if part.next, part.end, part.reported = max(part.next, next), b.End, true; len(records) == 0 {
		return
	}
	c := &chunk{assignment: a, partition: part, marks: make([]mark, len(records)), open: len(records)}
	for i, r := range records {
		r.chunk, r.index, c.marks[i].offset = c, uint16(i), r.Record.Offset
	}
	c.element = part.chunks.PushBack(c)
	a.open++
}

// close ends an event's flight, with a durable outcome or not.
func (c *chunk) close(index uint16, durable bool) {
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

// checkpoints returns where each partition would resume.
func (a *assignment) checkpoints() store.Checkpoints {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := make(store.Checkpoints, len(a.partitions))
	for id, part := range a.partitions {
		safe := part.safe()
		for len(part.terms) > 1 && part.terms[1].from < safe {
			part.terms = part.terms[1:]
		}
		all[id] = stream.Checkpoint{Offset: safe, TopicID: part.topicID, Term: part.terms[0].term}
	}
	return all
}

// Safe implements stream.Assignment.
func (a *assignment) Safe() map[stream.Partition]stream.Offset {
	safe := map[stream.Partition]stream.Offset{}
	for id, at := range a.checkpoints() {
		safe[id] = at.Offset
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
// time on everything in flight, a third on parking the events whose handlers
// are still running, and the rest on a checkpoint.
func (a *assignment) Close(ctx context.Context) {
	drained := make(chan struct{})
	a.mu.Lock()
	if a.drained = drained; a.open == 0 {
		close(drained)
		a.drained = nil
	}
	a.mu.Unlock()
	var third time.Duration
	if deadline, limited := ctx.Deadline(); limited {
		third = max(1, time.Until(deadline)/3)
	}
	if !a.rewound.Load() {
		a.rt.Wait(ctx, drained, third)
	}
	if a.revoked.Store(int64(a.tenure)); a.rewound.Load() {
		a.rewind()
		return
	}
	notify(a.mail.signal)
	a.rt.Wait(ctx, drained, third)
	a.checkpoint(ctx)
}
