package entity

import (
	"strings"

	"github.com/inorder/inorder/sequence"
)

// Row is where an entity stands.
type Row struct {
	sequence.Position
	State string
	// Version rises with whatever outdates a running handler, and Revision with
	// every write. A Revision of 0 means that the store has no row.
	Version, Revision int64
	// Steps are its latest. Earlier ones are in blocks, up to the number Archived.
	Steps    Steps
	Archived sequence.Number
	// Waiting says that it has parked events, and so a Wait.
	Waiting bool
	// Unseen says that the lookup hook has yet to say where it stands.
	Unseen bool

	// ResetAt is when its numbering last started afresh.
	ResetAt Micros
	// OldFloor is a floor only for records that were written before FloorAt, as that
	// of an earlier numbering is.
	OldFloor sequence.Number
	// FloorAt is a time after all the events that a floor stands for.
	FloorAt Micros

	// In arrival mode: Place and Offset are where its latest record was, and Seen
	// counts the fingerprints that are kept apart from Steps.
	Place, Offset, Seen int64
}

// NewRow returns the row of an entity that the store does not have.
func (m *Machine) NewRow() Row {
	return Row{Position: sequence.Start(), State: m.Table.Initial(), Archived: sequence.None, OldFloor: sequence.None, Unseen: m.OnUnseen}
}

// nextRevision keeps up with the clock, in milliseconds. If it only counted, a store
// that has lost commits would give their revisions out again, and accept changes that
// were decided from the lost rows.
func (r *Row) nextRevision(now Micros) int64 {
	const latest = 1 << 42 // leaves room for Serial
	return max(r.Revision+1, min(now/1000, latest))
}

// WaitKind is what stands between an entity and its first parked event.
type WaitKind string

// The kinds of wait.
const (
	WaitReady        WaitKind = "ready"              // nothing: it is being drained
	WaitGap          WaitKind = "gap"                // a missing number
	WaitOverdue      WaitKind = "gap_timeout"        // the same, past hope
	WaitRetry        WaitKind = "retry"              // a failure, until the next attempt
	WaitHold         WaitKind = "hold"               // the handler asked for an operator
	WaitUnknownEvent WaitKind = "unknown_event"      // the machine lacks the type or the state
	WaitIllegal      WaitKind = "illegal_transition" // the machine forbids the move
	WaitBelowFirst   WaitKind = "below_first"        // the number is below the machine's first
)

func (k WaitKind) isGap() bool { return k == WaitGap || k == WaitOverdue }

const (
	// WakeNow is a WakeAt that is due on any clock.
	WakeNow Micros = 1
	// LeaseTime is how long other consumers leave an entity to the one draining it.
	LeaseTime Micros = 4_000_000
)

// Wait is what stops an entity that has parked events, and its timer.
type Wait struct {
	Kind  WaitKind
	Cause string
	// Head, HeadSeq and HeadType are the first parked event's fingerprint, number and type.
	Head     int64
	HeadSeq  sequence.Number
	HeadType string
	Since    Micros
	// Attempts counts the failures of the call that it waits to repeat.
	Attempts int64
	// WakeAt is when any consumer may claim it. Until then Owner, if any, has it.
	WakeAt Micros
	Owner  int64
	// TimedOut says that its gap has been counted as a timeout. OverdueAt is when
	// nothing more could be done about that.
	TimedOut  bool
	OverdueAt Micros
	// Stamps are those of the machines that agree with it. It is empty if no
	// machine could end it.
	Stamps Stamps
}

// Stamps is a short list of [Machine.Stamp], the latest first.
type Stamps string

// StampSize is the length of one stamp.
const StampSize = 12

// maxStamps is more than the definitions of a machine that ever run side by side.
const maxStamps = 8

// Has reports whether m has judged the wait.
func (s Stamps) Has(m *Machine) bool { return strings.Contains(string(s), m.Stamp+" ") }

func (s Stamps) with(m *Machine) Stamps {
	if s.Has(m) {
		return s
	}
	return Stamps(m.Stamp+" ") + s[:min(len(s), (maxStamps-1)*(StampSize+1))]
}
