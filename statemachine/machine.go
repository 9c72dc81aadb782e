// Package statemachine says which events an entity may have in which state,
// and where they lead. It does no I/O and holds no entity's state: a [Machine]
// is a table that any number of goroutines may consult.
//
// [New] validates a [Definition] and puts each of its moves to looplab/fsm
// once. [Machine.Next], [Machine.Targets], [Machine.AllowsLater] and
// [Machine.Deadlines] then answer from the results, without allocating.
package statemachine

import (
	"fmt"
	"math/big"
	"slices"
	"time"
)

// Verdict is what a machine makes of an event in a state.
type Verdict uint8

const (
	// Legal means that a transition allows the event.
	Legal Verdict = iota
	// Ignored means that the ignore list covers the event, whatever the state.
	Ignored
	// UnknownEvent means that no transition names the event.
	UnknownEvent
	// UnknownState means that the event is declared and the state is not, as
	// when a state was removed while entities were still in it.
	UnknownState
	// Illegal means that both are declared and no transition joins them.
	Illegal
)

func (v Verdict) String() string {
	names := [...]string{"legal", "ignored", "unknown event", "unknown state", "illegal"}
	if int(v) < len(names) {
		return names[v]
	}
	return fmt.Sprintf("Verdict(%d)", uint8(v))
}

// Deadline is an event that the consumer raises once an entity has been in a
// state for some time.
type Deadline struct {
	Event string
	After time.Duration
}

// Move is one way from one state to another. After is zero unless it is a deadline.
type Move struct {
	From, Event, To string
	After           time.Duration
}

// Machine is a validated definition. It never changes.
type Machine struct {
	name        string
	transitions []Transition
	rules       []rule
	states      []*state // the initial state first
	events      []string
	state       map[string]*state
	event       map[string]*event // nil for one that is ignored
	// undeclared stands for the events that are not in the map, in a projection.
	undeclared                *event
	ignoresRest, hasDeadlines bool
	oldStates, oldEvents      renames
}

type state struct {
	name           string
	index          int
	final, retired bool
	next           []*state // where its moves lead
	deadlines      []Deadline
	// The events that it allows, and that the states after it do, as bits by index.
	allows, later big.Int
}

type event struct {
	index   int
	targets map[string][]string // by state
}

// lookUp returns nil for an event that no state allows.
func (m *Machine) lookUp(name string) *event {
	if e, declared := m.event[m.CurrentEvent(name)]; declared {
		return e
	}
	return m.undeclared
}

// find returns nil for a state that is not declared.
func (m *Machine) find(name string) *state { return m.state[m.CurrentState(name)] }

// Next judges event in state. If the verdict is [Legal], to is the first of
// the [Machine.Targets], and otherwise it is state.
func (m *Machine) Next(state, event string) (to string, v Verdict) {
	state, e := m.CurrentState(state), m.lookUp(event)
	if e == nil {
		if _, listed := m.event[m.CurrentEvent(event)]; listed || m.ignoresRest {
			return state, Ignored
		}
		return state, UnknownEvent
	}
	if targets, ok := e.targets[state]; ok {
		return targets[0], Legal
	}
	if m.state[state] == nil {
		return state, UnknownState
	}
	return state, Illegal
}

// Targets returns the states that event may lead to from state, the default
// first, or nil unless it is [Legal] there. The slice is shared: do not change it.
func (m *Machine) Targets(state, event string) []string {
	if e := m.lookUp(event); e != nil {
		return e.targets[m.CurrentState(state)]
	}
	return nil
}

// Deadlines returns a state's deadlines, the soonest first and equal ones as
// they were declared. The slice is shared: do not change it.
func (m *Machine) Deadlines(state string) []Deadline {
	if s := m.find(state); s != nil {
		return s.deadlines
	}
	return nil
}

// HasDeadlines reports whether any state has a deadline.
func (m *Machine) HasDeadlines() bool { return m.hasDeadlines }

// IsFinal reports whether state is declared final.
func (m *Machine) IsFinal(state string) bool {
	s := m.find(state)
	return s != nil && s.final
}

// IsRetired reports whether state is declared retired.
func (m *Machine) IsRetired(state string) bool {
	s := m.find(state)
	return s != nil && s.retired
}

// HasState reports whether state is declared.
func (m *Machine) HasState(state string) bool { return m.find(state) != nil }

// AllowsAll reports whether the machine is a projection, whose one state allows
// every event that is not ignored. It has no events, transitions or moves to list.
func (m *Machine) AllowsAll() bool { return m.undeclared != nil }

// Name returns the machine's name.
func (m *Machine) Name() string { return m.name }

// Initial returns the state of an entity that has had no event.
func (m *Machine) Initial() string { return m.states[0].name }

// States returns the initial state, then the others in order of first mention.
func (m *Machine) States() []string {
	names := make([]string, len(m.states))
	for i, s := range m.states {
		names[i] = s.name
	}
	return names
}

// Events returns the events that have a transition, in order of first mention.
// Ignored events are not among them.
func (m *Machine) Events() []string { return slices.Clone(m.events) }

// Transitions returns the transitions as they were declared.
func (m *Machine) Transitions() []Transition { return cloneTransitions(m.transitions) }

// Moves returns each move once, in the order of declaration: one for every
// target of a transition and every state that it starts from, with "*" expanded.
func (m *Machine) Moves() []Move {
	moves := make([]Move, 0, len(m.rules))
	for _, r := range m.rules {
		t := m.transitions[r.transition]
		for _, to := range m.Targets(r.from.name, t.Event) {
			moves = append(moves, Move{From: r.from.name, Event: t.Event, To: to, After: t.After})
		}
	}
	return moves
}

func cloneTransitions(transitions []Transition) []Transition {
	clone := slices.Clone(transitions)
	for i := range clone {
		clone[i].From, clone[i].Or = slices.Clone(clone[i].From), slices.Clone(clone[i].Or)
	}
	return clone
}
