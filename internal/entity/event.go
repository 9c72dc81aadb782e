package entity

import (
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// Outcomes, as history and the counters name them.
const (
	Applied   = "applied"
	Ignored   = "ignored"
	Rejected  = "rejected"
	Duplicate = "duplicate"
	Parked    = "parked"
	Malformed = "malformed"
	Tombstone = "tombstone"
	Forgotten = "forgotten"
)

// Kinds of violation. Conflict, Stale and IllegalTransition are also reasons
// for a rejection.
const (
	Gap               = "gap"
	GapTimeout        = "gap_timeout"
	Conflict          = "conflict"
	Stale             = "stale"
	UnknownEvent      = "unknown_event"
	IllegalTransition = "illegal_transition"
	PartitionChange   = "partition_change"
	EarlyEvent        = "early_event"
)

// The other reasons for a rejection.
const (
	ByHandler = "handler"  // the handler rejected it
	ByExecOne = "exec_one" // an ExecOne did not change exactly one row
	Skipped   = "skipped"  // an operator gave up on it
)

// Identity is what tells an event from its entity's others.
type Identity struct {
	// Source is who numbered it, or empty if the machine has just one.
	Source, Type string
	// Wide is a position that is no 64-bit number, as bytes that sort like it.
	Wide string
	// Seq is None with that, and in arrival mode. Then Digest, more of the
	// fingerprint's hash, takes its place in idempotency keys.
	Seq                 sequence.Number
	Fingerprint, Digest int64
}

// Body is a record and what was decoded from it.
type Body struct {
	ID      string
	Payload []byte
	Record  stream.Record
}

// Event is one that has arrived, and has no durable outcome yet.
type Event struct {
	// Tag is the caller's.
	Tag any
	// Size is the memory that it takes.
	Size int64
	// Tenure is the one under which it was delivered, or 0 if it came another way.
	Tenure Tenure
	// decided says that it has an outcome once its entity's change commits.
	decided bool
	// supplied says that it comes from the gap hook, and abandoned that it is to have no outcome here.
	supplied, abandoned bool

	Identity
	// Place stands for its partition if it has no number, and is not 0 then.
	Place int64
	Body
}

// before reports whether the record was written before a stored time.
func (ev *Event) before(t Micros) bool { return t > 0 && ev.Record.Time.UnixMicro() < t }

// mayPrecede says that it may be an event from before a reset. Without an id, a later
// record with an old event's bytes is the new numbering's: those may well be alike.
func (ev *Event) mayPrecede(resetAt Micros) bool {
	return resetAt != 0 && (ev.ID != "" || ev.before(resetAt))
}

// Slot is an event's place in line. Rank is usually its number, or 0 if it has none.
type Slot struct{ Rank, Arrival int64 }

// rankFirst puts an event that only awaits its rejection hook before all others.
const rankFirst = -1

func (s Slot) before(o Slot) bool {
	return s.Rank < o.Rank || s.Rank == o.Rank && s.Arrival < o.Arrival
}

// Spot is a slot in one of an entity's lines.
type Spot struct {
	Line LineID
	Slot
}

// Serial returns the nth of the 2^20 numbers that belong to one revision of an entity.
func Serial(revision int64, n int) int64 { return revision<<20 + int64(n) }

// Waiter is an event in one of an entity's lines: parked, or about to be.
type Waiter struct {
	Identity
	Slot
	At Micros
	// DeferredAt is when the state first did not allow it yet, or 0.
	DeferredAt Micros
	// Apart says that its line is that of its type.
	Apart bool
	// Verdict is Conflict, Stale or Ignored if that is already decided.
	Verdict string
	// Skips counts the times that an operator gave up on it. At the second, its
	// rejection hook, which keeps failing, is passed by.
	Skips int64
	// Compensated says that the rejection hook has committed for it before.
	Compensated bool
	// Anonymous says that, unless its body has an id, it has yet to be compared with
	// the events of its number and type.
	Anonymous bool
	// Body is nil if it was too large to be loaded along with the rest.
	Body *Body
	Size int64

	// arrived is nil if the event is stored.
	arrived *Event
}

// Line returns the one that it is in.
func (w *Waiter) Line() LineID {
	if w.Apart {
		return LineID{w.Source, w.Type}
	}
	return LineID{Source: w.Source}
}

// refused says that it was turned away for its number, and only awaits its
// rejection hook.
func (w *Waiter) refused() bool { return w.Verdict == Conflict || w.Verdict == Stale }

// mayBeTwin errs only while the body is not loaded, which a rejection waits for.
func (w *Waiter) mayBeTwin() bool { return w.Anonymous && (w.Body == nil || w.Body.ID == "") }

// mayBeKnown says that the entity may have dealt with it, or with its number,
// since it got in line. A copy of it is not noticed there if it is out of place,
// or was before a reset.
func (w *Waiter) mayBeKnown(n *Numbering) bool {
	return w.Seq >= 0 && (w.Seq <= n.Last || w.Rank != int64(w.Seq) || w.refused() || w.At <= n.ResetAt)
}

// mayBeEarlyCopy says that a copy of it may have had its turn before a reset: it was
// out of place in line, or another process parked it while this one consumed it.
func (w *Waiter) mayBeEarlyCopy(n *Numbering) bool {
	return w.At <= n.ResetAt && w.Rank > int64(w.Seq) || w.At < n.ResetAt && w.Verdict != Ignored
}

// Refusal says why an event is rejected.
type Refusal struct{ Reason, Cause string }

// Rejection is an event that is kept as rejected.
type Rejection struct {
	Identity
	Refusal
	Arrival int64
	// ResetAt is that of its source's numbering.
	ResetAt Micros
	// After is the entity's version before it. If it has a step, that is the next.
	After                int64
	HasStep, Compensated bool
	Body                 *Body
}

// Violation is one breach of order.
type Violation struct {
	Kind, Source, Type, State, Detail string
	Seq                               sequence.Number
}
