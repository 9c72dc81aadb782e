// Package statemachine says which events an entity may have in which state,
// and where they lead. It does no I/O and holds no entity's state: a [Machine]
// is a table that any number of goroutines may consult.
//
// [New] validates a [Definition] and puts each of its moves to looplab/fsm
// once. [Machine.Next] then answers from the results, without allocating.
package statemachine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/looplab/fsm"
)

// Verdict is what a machine makes of an event in a state.
type Verdict uint8

const (
	// Legal means that a transition allows the event.
	Legal Verdict = iota
	// Ignored means that the event is on the ignore list, whatever the state.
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

// Machine is a validated definition. It never changes.
type Machine struct {
	name        string
	transitions []Transition
	states      []string // the initial state first
	events      []string
	stateIndex  map[string]int
	// targets maps an event and a state to the next state. An ignored event
	// has a nil entry.
	targets map[string]map[string]string
}

// New compiles a definition. A fault in it is returned as an [*Error].
func New(d Definition) (*Machine, error) {
	if err := d.validate(); err != nil {
		return nil, err
	}
	m := &Machine{
		name:        d.Name,
		transitions: cloneTransitions(d.Transitions),
		stateIndex:  map[string]int{},
		targets:     map[string]map[string]string{},
	}
	m.addState(d.Initial)
	for _, event := range d.Ignore {
		m.targets[event] = nil
	}
	if err := m.compile(); err != nil {
		return nil, err
	}
	return m, nil
}

// compile fires only the declared pairs of state and event: fsm refuses all
// others, and scans every transition each time it does.
func (m *Machine) compile() error {
	events := make([]fsm.EventDesc, len(m.transitions))
	for i, t := range m.transitions {
		events[i] = fsm.EventDesc{Name: t.Event, Src: t.From, Dst: t.To}
	}
	probe := fsm.NewFSM(m.Initial(), events, nil)
	for i, t := range m.transitions {
		if m.targets[t.Event] == nil {
			m.targets[t.Event] = make(map[string]string, len(t.From))
			m.events = append(m.events, t.Event)
		}
		for j, from := range t.From {
			probe.SetState(from)
			// fsm reports a legal self-loop as NoTransitionError.
			if err := probe.Event(context.Background(), t.Event); err != nil && !errors.As(err, new(fsm.NoTransitionError)) {
				return fromError(i, j, err)
			}
			m.targets[t.Event][from] = probe.Current()
			m.addState(from)
		}
		m.addState(t.To)
	}
	return nil
}

func (m *Machine) addState(state string) {
	if _, ok := m.stateIndex[state]; !ok {
		m.stateIndex[state] = len(m.states)
		m.states = append(m.states, state)
	}
}

// Next judges event in state. Unless the verdict is [Legal], to is state.
func (m *Machine) Next(state, event string) (to string, v Verdict) {
	targets, known := m.targets[event]
	switch {
	case !known:
		return state, UnknownEvent
	case targets == nil:
		return state, Ignored
	}
	if to, ok := targets[state]; ok {
		return to, Legal
	}
	if _, ok := m.stateIndex[state]; !ok {
		return state, UnknownState
	}
	return state, Illegal
}

// Name returns the machine's name.
func (m *Machine) Name() string { return m.name }

// Initial returns the state of an entity that has had no event.
func (m *Machine) Initial() string { return m.states[0] }

// States returns the initial state, then the others in order of first mention.
func (m *Machine) States() []string { return slices.Clone(m.states) }

// Events returns the events that have a transition, in order of first mention.
// Ignored events are not among them.
func (m *Machine) Events() []string { return slices.Clone(m.events) }

// Transitions returns the transitions as they were declared.
func (m *Machine) Transitions() []Transition { return cloneTransitions(m.transitions) }

func cloneTransitions(transitions []Transition) []Transition {
	clone := slices.Clone(transitions)
	for i := range clone {
		clone[i].From = slices.Clone(clone[i].From)
	}
	return clone
}
