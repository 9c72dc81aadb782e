package pipeline

import (
	"context"
	"errors"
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
	// partitions does not change, and ordered has the same.
	partitions map[stream.Partition]*partition
	ordered    []*partition

	saving gate // guards saved
	saved  store.Checkpoints

	// reading ends with Close, and with it the machines' own reads, which readers runs.
	reading    context.Context
	endReading context.CancelFunc
	readers    *group

	mu       sync.Mutex
	catchUps map[*Machine]context.CancelFunc
	open     int           // chunks with events in flight
	drained  chan struct{} // closed when open falls to 0 during Close
}

func newAssignment(s *session, start store.Checkpoints) *assignment {
	a := &assignment{session: s, tenure: entity.Tenure(s.tenure.Add(1)), saving: newGate(), saved: maps.Clone(start),
		partitions: map[stream.Partition]*partition{}, readers: newGroup(s.rt), catchUps: map[*Machine]context.CancelFunc{}}
	a.reading, a.endReading = context.WithCancel(s.ctx)
	for _, id := range store.Sorted(start) {
		a.partitions[id] = &partition{id: id, topicID: start[id].TopicID, cursor: newCursor(start[id])}
		a.ordered = append(a.ordered, a.partitions[id])
	}
	return a
}

// admit makes a chunk of records, if there are any, and notes how far their track has been read.
func (a *assignment) admit(t *track, term stream.Term, records []*record, next stream.Offset) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.advance(term, next); len(records) == 0 {
		return
	}
	c := &chunk{assignment: a, track: t, marks: make([]mark, len(records)), open: len(records)}
	for i, r := range records {
		r.chunk, r.index, c.marks[i].offset = c, uint16(i), r.Record.Offset
	}
	c.element = t.chunks.PushBack(c)
	a.open++
}

// checkpoints returns where each partition would resume, and the spans that have grown with the tracks that they are of.
func (a *assignment) checkpoints() (all store.Checkpoints, rises []store.Rise, risen []*track) {
	a.mu.Lock()
	defer a.mu.Unlock()
	all = make(store.Checkpoints, len(a.partitions))
	for _, part := range a.ordered {
		safe := part.safe()
		all[part.id] = stream.Checkpoint{Offset: safe, TopicID: part.topicID, Term: part.termBefore(safe)}
		for _, t := range part.tracks {
			if rise, grown := t.rise(); grown {
				rises, risen = append(rises, rise), append(risen, t)
			}
		}
	}
	return all, rises, risen
}

// checkpoint stores the safe offsets. If it fails, a later one makes up for it.
func (a *assignment) checkpoint(ctx context.Context) {
	if !a.saving.enter(ctx, a.rt) {
		return
	}
	defer a.saving.leave()
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	moved, rises, risen := a.checkpoints()
	maps.DeleteFunc(moved, func(p stream.Partition, at stream.Checkpoint) bool { return at.Offset <= a.saved[p].Offset })
	switch err := a.write(func(g store.GroupProgress) error { return g.Raise(limited, a.saved, moved, rises) }); {
	case err == nil:
		maps.Copy(a.saved, moved)
		a.mu.Lock()
		defer a.mu.Unlock()
		for i, t := range risen {
			t.saved = rises[i].Span
		}
	case ctx.Err() == nil && !errors.Is(err, store.ErrLost):
		a.log.warn("writing checkpoints failed; trying again", "error", err)
	}
}

// Safe implements stream.Assignment.
func (a *assignment) Safe() map[stream.Partition]stream.Offset {
	a.mu.Lock()
	defer a.mu.Unlock()
	safe := map[stream.Partition]stream.Offset{}
	for id, part := range a.partitions {
		safe[id] = part.safe()
	}
	return safe
}

// lag fills in a flow's, and reports whether all has been read that may be.
func (a *assignment) lag(f *Flow) (none bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f.Lag, f.MachineLag, none = map[string]int64{}, map[string]map[string]int64{}, true
	for _, m := range a.Machines {
		f.MachineLag[m.Name] = map[string]int64{}
	}
	for id, part := range a.partitions {
		most := max(0, part.end-part.safe())
		none = none && part.reported && most == 0
		for _, t := range part.tracks {
			if t.m.era.Load().Stage.Gone() {
				continue
			}
			behind := max(0, part.end-t.safe())
			none = none && min(part.end, t.limit) <= t.safe()
			f.MachineLag[t.m.Name][id.Topic] += int64(behind)
			most = max(most, behind)
		}
		f.Lag[id.Topic] += int64(most)
	}
	return none
}

// Close implements stream.Assignment. With a deadline it spends a third of the
// time on everything in flight, a third on parking the events whose handlers
// are still running, and the rest on a checkpoint.
func (a *assignment) Close(ctx context.Context) {
	a.mu.Lock()
	a.endReading() // under the lock, so that no read starts later
	a.mu.Unlock()
	a.readers.wait()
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
