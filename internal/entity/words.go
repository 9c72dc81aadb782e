package entity

import (
	"fmt"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Forbidden says why a machine does not allow an event in a state.
func Forbidden(v statemachine.Verdict, state, event string) string {
	switch v {
	case statemachine.UnknownEvent:
		return fmt.Sprintf("the machine has no event %q", event)
	case statemachine.UnknownState:
		return fmt.Sprintf("the machine has no state %q", state)
	}
	return fmt.Sprintf("%q is not allowed in state %q", event, state)
}

// Span is a run of sequence numbers, both ends included.
type Span struct{ From, To sequence.Number }

func (s Span) bare() string {
	if s.From == s.To {
		return fmt.Sprint(s.From)
	}
	return fmt.Sprintf("%d to %d", s.From, s.To)
}

func (s Span) String() string {
	if s.From == s.To {
		return "number " + s.bare()
	}
	return "numbers " + s.bare()
}

func (m *Machine) belowFirst(n sequence.Number) string {
	return fmt.Sprintf("number %d is below the machine's first, %d; if the producer starts lower, change sequence.first", n, m.Rules.First)
}

// refusal explains the verdict on an event that no handler or move is to blame for.
func (d *decision) refusal(w *Waiter) Refusal {
	switch {
	case w.Skips > 0 && w.DeferredAt != 0 && d.m.defers(d.Row.State, w.Type):
		return Refusal{Skipped, fmt.Sprintf("it was given up on while state %q did not allow it yet", d.Row.State)}
	case w.Skips > 0:
		return Refusal{Skipped, "an operator gave up on it"}
	case w.Verdict == Conflict:
		return Refusal{Conflict, fmt.Sprintf("number %d belongs to a different event", w.Seq)}
	case d.src.Wide != "":
		return Refusal{Stale, "it arrived after an event with a later position"}
	case w.Seq <= d.src.Floor:
		return Refusal{Stale, fmt.Sprintf("number %d arrived after the entity was set at %d", w.Seq, d.src.Floor)}
	case d.m.dense():
		return Refusal{Stale, fmt.Sprintf("number %d was skipped", w.Seq)}
	}
	return Refusal{Stale, fmt.Sprintf("number %d arrived after %d", w.Seq, d.src.Last)}
}

func (m *Machine) nameOf(w *Waiter) string {
	event := m.Table.CurrentEvent(w.Type)
	if w.Seq >= 0 {
		return fmt.Sprintf("event %d (%q)", w.Seq, event)
	}
	return fmt.Sprintf("the event %q", event)
}
