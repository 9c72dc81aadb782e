package entity

import (
	"math"
	"slices"
	"strings"

	"github.com/inorder/inorder/sequence"
)

// LineID names one of an entity's lines: events that must keep their order. Each source
// has one. Events that others of their source may pass have a line for each type: those
// of deadlines, and in arrival mode those of a machine that defers.
//
// The zero LineID is the entity's own line, and for most machines its only one.
type LineID struct{ Source, Type string }

// Own reports whether it is the entity's own line.
func (id LineID) Own() bool { return id == LineID{} }

// Line is the start of one line. Whatever has parked events has a Wait.
type Line struct {
	ID LineID
	// Page is the first of the Parked events, in the order they drain, and LastRank
	// the rank of the last. While it is being decided, arrivals join the page.
	Page     []Waiter
	Parked   int64
	LastRank int64
	// Unread says that only its wait is known.
	Unread bool

	// stop is why its first event does not go on, or free if that has yet to be found.
	stop   stop
	source *Source
	// beyond counts the stored events that follow the page.
	beyond int64
	// parks and unparks count what the draft does to it.
	parks, unparks int64
	// wait is as it has been decided, and Wait as it is stored. Most lines have neither,
	// and are then not looked at past the Kind: that spares the processor's cache.
	wait, Wait Wait
}

func (l *Line) idle() bool { return len(l.Page) == 0 && l.beyond == 0 }

// arrival is that of its first event, or an earlier one if that is unknown. Events that
// were turned away do not cost the one that they got in front of its turn.
func (l *Line) arrival() int64 {
	if l.Unread {
		return l.wait.Arrival
	}
	earliest := int64(math.MaxInt64)
	for i := range l.Page {
		if earliest = min(earliest, l.Page[i].Arrival); !l.Page[i].refused() || i == len(l.Page)-1 && l.beyond == 0 {
			return earliest
		}
	}
	return math.MinInt64
}

// lastRank is that of the last event in line, stored or not.
func (l *Line) lastRank() int64 {
	switch {
	case l.beyond > 0:
		return l.LastRank
	case len(l.Page) > 0:
		return l.Page[len(l.Page)-1].Rank
	}
	return 0
}

// insert puts w in line, and reports false if its place is among the stored events
// that are not loaded.
func (l *Line) insert(w *Waiter) bool {
	i := len(l.Page)
	if i > 0 && w.before(l.Page[i-1].Slot) {
		i, _ = slices.BinarySearchFunc(l.Page, w.Slot, func(o Waiter, s Slot) int {
			if o.before(s) {
				return -1
			}
			return 1
		})
	} else if l.beyond > 0 {
		l.LastRank = max(l.LastRank, w.Rank)
		return false
	}
	l.Page = slices.Insert(l.Page, i, *w)
	return true
}

func (l *Line) waitsOn(w *Waiter) bool {
	return l.wait.Kind != "" && l.wait.Head == w.Fingerprint && l.wait.HeadSeq == w.Seq
}

// holdsAnother says that w has got in front of an event that its handler held.
// Only an operator may end that wait, so w borrows just its timer.
func (l *Line) holdsAnother(w *Waiter) bool { return l.wait.Kind == WaitHold && !l.waitsOn(w) }

// retries says that the wait's timer and attempts are for a call of w's that failed.
func (l *Line) retries(w *Waiter) bool {
	return l.wait.Kind == WaitRetry && l.waitsOn(w) || l.holdsAnother(w) && l.wait.Attempts > 0
}

// pointAt makes w the wait's first event. What other machines made of another
// event says nothing about this one.
func (l *Line) pointAt(w *Waiter) {
	if !l.waitsOn(w) {
		l.wait.Head, l.wait.HeadSeq, l.wait.HeadType, l.wait.Stamps = w.Fingerprint, w.Seq, w.Type, ""
	}
}

// WaitKind is what stands between a line and its first parked event.
type WaitKind string

// The kinds of wait.
const (
	WaitReady  WaitKind = "ready"  // nothing: it is being drained
	WaitQueued WaitKind = "queued" // another line goes first, or holds the entity back

	// These stop only their own line.
	WaitGap             WaitKind = "gap"              // a missing number
	WaitOverdue         WaitKind = "gap_timeout"      // the same, past hope
	WaitDeferred        WaitKind = "deferred"         // a state that allows the event
	WaitDeferredOverdue WaitKind = "deferred_timeout" // the same, past hope

	// These hold the entity back.
	WaitRetry        WaitKind = "retry"              // a failure, until the next attempt
	WaitHold         WaitKind = "hold"               // the handler asked for an operator
	WaitUnknownEvent WaitKind = "unknown_event"      // the machine lacks the type or the state
	WaitIllegal      WaitKind = "illegal_transition" // the machine forbids the move
	WaitBelowFirst   WaitKind = "below_first"        // the number is below the machine's first
)

func (k WaitKind) isGap() bool { return k == WaitGap || k == WaitOverdue }

// Defers reports whether it is for a state.
func (k WaitKind) Defers() bool { return k == WaitDeferred || k == WaitDeferredOverdue }

// Holds reports whether it stops all of the entity's lines.
func (k WaitKind) Holds() bool {
	return k != "" && k != WaitReady && k != WaitQueued && !k.isGap() && !k.Defers()
}

const (
	// WakeNow is a WakeAt that is due on any clock.
	WakeNow Micros = 1
	// LeaseTime is how long other consumers leave an entity to the one draining it.
	LeaseTime Micros = 4_000_000
)

// Wait is what stops a line that has parked events, and its timer.
type Wait struct {
	Kind  WaitKind
	Cause string
	// Head, HeadSeq and HeadType are the first parked event's fingerprint, number and type.
	Head     int64
	HeadSeq  sequence.Number
	HeadType string
	// Arrival is that event's too, or 0. It is not kept for the entity's own line.
	Arrival int64
	Since   Micros
	// Attempts counts the failures of the call that it waits to repeat.
	Attempts int64
	// WakeAt is when any consumer may claim it. Until then Owner, if any, has it.
	WakeAt Micros
	Owner  int64
	// TimedOut says that it has been counted as a timeout. OverdueAt is when
	// nothing more could be done about that.
	TimedOut  bool
	OverdueAt Micros
	// Stamps are those of the machines that agree with it. It is empty if no
	// machine could end it.
	Stamps Stamps
}

// Group is the same for the lines of an entity that can go on, or not, all alike. So
// the first few of each group are all that a decision needs, however many there are.
type Group string

// The groups, but for those of deferred events, of which there is one for each type.
const (
	GroupHolds   Group = "holds"
	GroupQueued  Group = "queued"
	GroupGap     Group = "gap"
	GroupOverdue Group = "gap_timeout"
)

func deferredGroup(eventType string) Group { return Group("deferred " + eventType) }

// Group returns that of the wait's line.
func (w *Wait) Group() Group {
	switch k := w.Kind; {
	case k.Holds():
		return GroupHolds
	case k.isGap():
		return Group(k)
	case k.Defers():
		return deferredGroup(w.HeadType)
	}
	return GroupQueued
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
