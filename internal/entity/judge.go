package entity

import (
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Outcome is a row of the table in docs/concepts.md.
type Outcome uint8

// The outcomes.
const (
	DropDuplicate Outcome = iota
	RejectStale
	RejectConflict
	HoldBelowFirst
	ParkAtGap // and count the gap
	Park
	Ignore
	HoldUnknownEvent
	HoldUnknownState
	HoldIllegal
	Defer
	RejectIllegal
	Apply
)

// Judge gives an event its outcome, and the state that it leads to unless its handler
// chooses another. at is its source's position, and prior what is remembered under its
// number; behind says that other events may come first.
func Judge(m *Machine, row *Row, at sequence.Position, ev *Identity, prior sequence.Prior, behind bool) (_ Outcome, to string) {
	rules := m.Rules
	if !behind || m.increasing() {
		at.High = at.Last // only numbers that were used up count against it
	}
	if ev.Seq == ByDeadline {
		rules.Mode = sequence.Arrival
	}
	switch number := rules.Classify(at, ev.Seq, prior); {
	case number == sequence.Duplicate:
		return DropDuplicate, row.State
	case row.Unseen:
		return Park, row.State
	case number == sequence.Stale:
		return RejectStale, row.State
	case number == sequence.Conflict:
		return RejectConflict, row.State
	case number == sequence.BelowFirst:
		return HoldBelowFirst, row.State
	case number == sequence.Gap && behind:
		return ParkAtGap, row.State
	case number != sequence.Next || behind:
		return Park, row.State
	}
	switch to, move := m.Table.Next(row.State, ev.Type); {
	case move == statemachine.Ignored:
		return Ignore, to
	case move == statemachine.UnknownEvent:
		return HoldUnknownEvent, to
	case move == statemachine.UnknownState:
		return HoldUnknownState, to
	case move == statemachine.Illegal && m.HoldIllegal:
		return HoldIllegal, to
	case move == statemachine.Illegal && m.defers(row.State, ev.Type):
		return Defer, to
	case move == statemachine.Illegal:
		return RejectIllegal, to
	default:
		return Apply, to
	}
}
