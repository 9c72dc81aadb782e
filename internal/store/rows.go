package store

import (
	"strings"

	"github.com/inorder/inorder/sequence"
)

// Ref names an entity.
type Ref struct{ Machine, Key string }

// Compare orders entities as their rows are locked.
func (r Ref) Compare(o Ref) int {
	if c := strings.Compare(r.Key, o.Key); c != 0 {
		return c
	}
	return strings.Compare(r.Machine, o.Machine)
}

// Entity is a row of inorder_entities, whose migration explains the columns.
// A Revision of 0 means that there is no row.
type Entity struct {
	sequence.Position
	State             string
	Version, Revision int64
	Epoch             int64
	Place, Offset     int64
	Waiting           bool
}

// WaitKind is what stands between an entity and its first parked event.
type WaitKind string

// The kinds of wait.
const (
	WaitReady        WaitKind = "ready"              // nothing: it is being drained
	WaitGap          WaitKind = "gap"                // a missing number
	WaitOverdue      WaitKind = "gap_timeout"        // the same, past its deadline
	WaitRetry        WaitKind = "retry"              // a failure, until the next attempt
	WaitHold         WaitKind = "hold"               // the handler asked for an operator
	WaitUnknownEvent WaitKind = "unknown_event"      // the machine lacks the type or the state
	WaitIllegal      WaitKind = "illegal_transition" // the machine forbids the move
	WaitBelowFirst   WaitKind = "below_first"        // the number is below the machine's first
)

// WakeNow is a WakeAt that is due on any clock.
const WakeNow = 1

// Wait is a row of inorder_waits, apart from its count of parked events.
type Wait struct {
	Kind      WaitKind
	Cause     string
	HeadType  string
	HeadSeq   sequence.Number
	Head      int64
	Since     int64
	Attempts  int64
	WakeAt    int64
	Owner     int64
	OverdueAt int64
	Rules     int64
}

// Identity is what tells an event from its entity's others.
type Identity struct {
	Type        string
	Seq         sequence.Number
	Probe       int64
	Fingerprint int64
}

// Outcomes, as history and the counters name them.
const (
	Applied   = "applied"
	Ignored   = "ignored"
	Rejected  = "rejected"
	Duplicate = "duplicate"
	Parked    = "parked"
	Malformed = "malformed"
	Tombstone = "tombstone"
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
)

// The other reasons for a rejection.
const (
	ByHandler = "handler"  // the handler returned Reject
	ByExecOne = "exec_one" // an ExecOne did not change exactly one row
	Skipped   = "skipped"  // an operator gave up on it
)

// Dropped is the verdict of a parked event that was skipped twice: it is
// rejected as Skipped, without its rejection hook, which keeps failing.
const Dropped = "dropped"

// Step is a row of inorder_history.
type Step struct {
	Identity
	From, To, Outcome string
	Version           int64
}

// Slot is a parked event's place in line.
type Slot struct{ Rank, Arrival int64 }

// RankFirst puts an event that only awaits its rejection hook before all
// others. Otherwise the rank is the number, or 0 in arrival mode.
const RankFirst = -1

// Before reports whether s drains before o.
func (s Slot) Before(o Slot) bool {
	return s.Rank < o.Rank || s.Rank == o.Rank && s.Arrival < o.Arrival
}

// FirstArrival starts the Arrival values of the write that makes revision, of
// which there may be 2^20.
func FirstArrival(revision int64) int64 { return revision << 20 }

// Park is a row of inorder_parked. Verdict is empty, Conflict, Stale, Skipped,
// Dropped or Ignored.
type Park struct {
	Identity
	Slot
	Verdict string
	At      int64
	Body    *Body
}

// Doomed says that the event was turned away for its number, and only awaits its
// rejection hook.
func (p *Park) Doomed() bool {
	return p.Verdict == Conflict || p.Verdict == Stale || p.Rank != int64(max(p.Seq, 0))
}

// Rejection is a row of inorder_rejected.
type Rejection struct {
	Identity
	Arrival, Version int64
	Reason, Cause    string
	Body             *Body
}

// Violation is a row of inorder_violations.
type Violation struct {
	Kind, Type, State, Detail string
	Seq                       sequence.Number
}

const maxCause = 2000

// Printable makes any message fit for a text column.
func Printable(s string) string {
	if len(s) > maxCause {
		s = s[:maxCause] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
