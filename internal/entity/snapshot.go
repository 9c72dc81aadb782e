package entity

import (
	"iter"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// Snapshot is as much of a stored entity as a decision needs. Its parts are read
// one after another: the check that every Change passes makes up for that.
type Snapshot struct {
	Machine *Machine
	Key     string
	Row     Row

	// If the row is Waiting: Page is the first of the Parked events, and LastRank
	// the rank of the last.
	Wait     Wait
	Page     []Waiter
	Parked   int64
	LastRank int64

	// Blocks are those that bear on the decision.
	Blocks []Block
	// Notes are what else is remembered about the events in doubt.
	Notes []Note
	// Past is read only for repairs and imports.
	Past *Past
}

// Note is one thing that is remembered under a number.
type Note struct {
	Origin      Origin
	Seq         sequence.Number
	Fingerprint int64
	// ResetAt is that of the numbering that it belongs to.
	ResetAt Micros
}

// Origin is where a Note comes from.
type Origin int64

// The origins.
const (
	FromLine     Origin = iota + 1 // an event that waits under its number
	FromRejected                   // a rejected event
	FromSkips                      // a number that was given up on
	FromSeen                       // a bucket
)

// Load asks for the snapshot from which to decide about an entity's events. While
// it is being filled, nothing else of the entity may be touched through it.
type Load struct {
	Snapshot
	// Draining asks for a long page. Body asks for that event's, whatever its size.
	Draining bool
	Body     *Slot
	BodySize int64

	queue  []*Event
	tenure Tenure
}

// Doubt is an event about which the store may remember more than the row says.
type Doubt struct {
	Identity
	// Early says that it may belong to an earlier numbering.
	Early bool
}

// ArrivalsInDoubt yields the events to ask about once the row is read. Most have none.
func (l *Load) ArrivalsInDoubt() iter.Seq[Doubt] {
	return func(yield func(Doubt) bool) {
		for _, ev := range l.queue {
			if inDoubt(&l.Row, ev) && !yield(Doubt{ev.Identity, ev.mayPrecede(l.Row.ResetAt)}) {
				return
			}
		}
	}
}

// ParkedInDoubt yields the events to ask about once the page is read.
func (l *Load) ParkedInDoubt() iter.Seq[Doubt] {
	return func(yield func(Doubt) bool) {
		for i := range l.Page {
			if w := &l.Page[i]; w.mayBeKnown(&l.Row) && !yield(Doubt{w.Identity, w.mayBeEarlyCopy(&l.Row)}) {
				return
			}
		}
	}
}

// MayBeTorn says that the snapshot is of no use if the row has changed since it was
// read. An event that was parked meanwhile would have its repeat dropped, and
// without dense numbers nothing would keep the next one's handler from starting.
func (l *Load) MayBeTorn() bool {
	return !l.Machine.dense() && slices.ContainsFunc(l.Notes, func(n Note) bool { return n.Origin == FromLine || n.Origin == FromSeen })
}

func inDoubt(row *Row, ev *Event) bool {
	if ev.Seq == sequence.None && row.Seen == 0 || ev.Seq > row.High && !ev.mayPrecede(row.ResetAt) {
		return false
	}
	for s := range row.Steps.All() {
		if s.is(&ev.Identity) {
			return false
		}
	}
	return true
}

func (s *Step) is(id *Identity) bool {
	return s.Fingerprint == id.Fingerprint && s.Seq != sequence.None && (s.Seq == id.Seq || id.Seq == sequence.None)
}

// AtGap reports whether numbers are missing before the first parked event.
func (s *Snapshot) AtGap() bool {
	if len(s.Page) == 0 || !s.Machine.dense() || s.Row.Unseen {
		return false
	}
	head, rules := &s.Page[0], s.Machine.Rules
	return !head.refused() && head.Seq > rules.Expected(rules.Join(s.Row.Position, head.Seq))
}

// Missing returns the numbers that an entity at a gap waits for.
func (s *Snapshot) Missing() Span {
	return Span{s.Machine.Rules.Expected(s.Row.Position), s.Page[0].Seq - 1}
}
