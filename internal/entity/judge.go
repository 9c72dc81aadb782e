package entity

import (
	"strings"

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
// chooses another. n is its source's numbering, and prior what is remembered under its
// number; behind says that other events may come first.
func Judge(m *Machine, row *Row, n *Numbering, ev *Identity, prior sequence.Prior, behind bool) (_ Outcome, to string) {
	switch number := m.classify(n, ev, prior, behind); {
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

// classify places an event in its source's order.
func (m *Machine) classify(n *Numbering, ev *Identity, prior sequence.Prior, behind bool) sequence.Verdict {
	at := n.Position
	if !behind || m.increasing() {
		at.High = at.Last // only numbers that were used up count against it
	}
	switch {
	case ev.Seq == ByDeadline:
		return sequence.Next
	case ev.Wide == "" && n.Wide == "":
		return m.Rules.Classify(at, ev.Seq, prior)
	}
	// Of two wide positions only their order counts, and a number comes before either.
	if at = (sequence.Position{Last: 1, High: 1, Floor: sequence.None}); n.Last == n.Floor && n.Wide != "" { // it is where it was imported
		at.Floor = 1
	}
	return m.Rules.Classify(at, sequence.Number(1+strings.Compare(ev.Wide, n.Wide)), prior)
}
