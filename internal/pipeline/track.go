package pipeline

import (
	"container/list"
	"math"
	"slices"
	"sync/atomic"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// cursor is how far a partition has been read.
type cursor struct {
	// next follows the last record taken in.
	next stream.Offset
	// terms says from which offset on each leader wrote what was read.
	terms []termStart
}

type termStart struct {
	term stream.Term
	from stream.Offset
}

func newCursor(at stream.Checkpoint) cursor { return cursor{at.Offset, []termStart{{at.Term, -1}}} }

func (c *cursor) advance(term stream.Term, next stream.Offset) {
	if next <= c.next {
		return
	}
	if term != c.at().Term {
		c.terms = append(c.terms, termStart{term, c.next})
	}
	c.next = next
}

// at returns where it would go on, without the topic's id.
func (c *cursor) at() stream.Checkpoint {
	return stream.Checkpoint{Offset: c.next, Term: c.terms[len(c.terms)-1].term}
}

// termBefore returns that of the record before an offset, and forgets the earlier ones.
func (c *cursor) termBefore(offset stream.Offset) stream.Term {
	for len(c.terms) > 1 && c.terms[1].from < offset {
		c.terms = c.terms[1:]
	}
	return c.terms[0].term
}

// partition is one that the group has given this process.
type partition struct {
	id      stream.Partition
	topicID string
	cursor
	// end follows the last record in the log.
	end      stream.Offset
	reported bool
	// tracks has one for each machine that reads it.
	tracks []*track
}

// safe is the first offset that lacks a durable outcome in a machine that keeps up.
func (p *partition) safe() stream.Offset {
	safe := p.next
	for _, t := range p.tracks {
		if at := t.safe(); !t.behind && at < t.limit {
			safe = min(safe, max(at, t.joined))
		}
	}
	return safe
}

// track is one machine's way through a partition. Its assignment's lock guards it.
type track struct {
	m     *Machine
	round int64
	part  *partition
	cursor
	// low is where its span begins, or unplaced. saved is how far the store has that.
	low   stream.Offset
	saved store.Span
	// consumed is what it had read of the offsets ahead, before the group was moved back or it was rebuilt.
	consumed store.Spans
	// limit is the first offset that it must not take.
	limit stream.Offset

	// behind says that it does not take the group's records, but has its own read. When that
	// ended, the group was at joined and it at overtook, and handover is closed once it got there.
	behind           bool
	joined, overtook stream.Offset
	handover         chan struct{}
	// doubted says that the log has parted from its span, and that only reading tells where.
	doubted bool
	// retired says that another track has taken its place.
	retired atomic.Bool

	chunks list.List // of *chunk, in offset order
	// givenUp is the lowest offset that was dropped without an outcome.
	givenUp *stream.Offset
}

const unplaced, noLimit stream.Offset = -1, math.MaxInt64

// newTrack starts where the group is, if the machine has come that far.
func newTrack(m *Machine, in *era, part *partition, spans store.Spans) *track {
	t := &track{m: m, round: in.Round, part: part, low: unplaced, limit: in.limit(part.id), behind: true, cursor: newCursor(stream.Checkpoint{})}
	if span := spans.Furthest(part.next); span != nil {
		t.low, t.saved, t.cursor = span.Low, *span, newCursor(span.Checkpoint)
		if t.behind, t.doubted = !span.Reaches(part.at()), span.Parted(part.at()); !t.behind {
			t.cursor = cursor{part.next, slices.Clone(part.terms)}
		} else if t.doubted && t.limit > 0 {
			t.next = min(t.next, t.limit-1)
		}
	} else if part.next < 0 || m.alone { // its start is not known yet, or nothing is kept of where it is
		t.behind, t.cursor = false, cursor{part.next, slices.Clone(part.terms)}
	}
	s := in.replay.Stretches[part.id]
	rebuilt := store.Span{Low: s.Low, Checkpoint: stream.Checkpoint{Offset: s.Cut, Term: s.Term}} // with no topic id, it holds nothing
	t.consumed = slices.DeleteFunc(append(slices.Clone(spans), rebuilt), func(s store.Span) bool { return s.Offset <= max(t.next, s.Low) })
	return t
}

// catchesUp says that it has records to read by itself.
func (t *track) catchesUp() bool { return t.behind && t.next < t.limit }

// had says that the machine has consumed the record at an offset before.
func (t *track) had(offset stream.Offset, term stream.Term) bool {
	for i := range t.consumed {
		if t.consumed[i].Holds(offset, term) {
			return true
		}
	}
	return false
}

// lostUpTo returns where the records end that it had consumed, and that a log which has
// come as far as at has lost; or 0.
func (t *track) lostUpTo(at stream.Checkpoint) (end stream.Offset) {
	for i := range t.consumed {
		if s := &t.consumed[i]; s.Parted(at) {
			end = max(end, s.Offset)
		}
	}
	return end
}

// safe is the first offset that lacks a durable outcome.
func (t *track) safe() stream.Offset {
	safe := t.next
	if first := t.chunks.Front(); first != nil {
		for _, m := range first.Value.(*chunk).marks {
			if !m.closed {
				safe = m.offset
				break
			}
		}
	}
	if t.givenUp != nil {
		safe = min(safe, *t.givenUp)
	}
	return safe
}

// rise returns its span, and whether the store has yet to hear of that.
func (t *track) rise() (rise store.Rise, grown bool) {
	safe := t.safe()
	at := stream.Checkpoint{Offset: safe, TopicID: t.part.topicID, Term: t.termBefore(safe)}
	// Only a later term replaces what was lost, and it waits until that is on record.
	if group := t.part.at(); t.saved.Parted(group) && !t.doubted && t.lostUpTo(group) == 0 {
		at.Term = group.Term
	} else if at.Term != 0 {
		at.Term = max(at.Term, t.saved.Term)
	}
	rise = store.Rise{Reader: store.Reader{Machine: t.m.Name, Round: t.round}, Partition: t.part.id, Span: store.Span{Low: t.low, Checkpoint: at}}
	if had := t.saved.Offset; (t.behind || had < t.joined) && had > t.low {
		rise.Had = had
	}
	return rise, t.low != unplaced && !t.saved.Reaches(at)
}

// chunk is a run of records that were taken in together.
type chunk struct {
	assignment *assignment
	track      *track
	element    *list.Element
	marks      []mark
	open       int
}

// mark is one of a chunk's records.
type mark struct {
	offset stream.Offset
	closed bool
}

// close ends an event's flight, with a durable outcome or not.
func (c *chunk) close(index uint16, durable bool) {
	a, t := c.assignment, c.track
	a.mu.Lock()
	defer a.mu.Unlock()
	m := &c.marks[index]
	if m.closed = true; !durable && (t.givenUp == nil || m.offset < *t.givenUp) {
		t.givenUp = new(m.offset)
	}
	if c.open--; c.open > 0 {
		return
	}
	t.chunks.Remove(c.element)
	if a.open--; a.open == 0 && a.drained != nil {
		close(a.drained)
		a.drained = nil
	}
}
