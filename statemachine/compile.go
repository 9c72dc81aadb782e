package statemachine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/looplab/fsm"

	"github.com/inorder/inorder/internal/duration"
)

// rule is a transition from one state.
type rule struct {
	from *state
	// transition and position say where the state, or the "*" for it, is declared.
	transition, position int
}

func (r rule) fault(err error) error {
	return &Error{fmt.Sprintf("transitions[%d].from[%d]", r.transition, r.position), err}
}

// New compiles a definition. A fault in it is returned as an [*Error].
func New(d Definition) (*Machine, error) {
	if err := d.checkParts(); err != nil {
		return nil, err
	}
	m := &Machine{
		name: d.Name, transitions: cloneTransitions(d.Transitions),
		state: map[string]*state{}, event: map[string]*event{},
		ignoresRest: slices.Contains(d.Ignore, wildcard),
	}
	m.addNames(d)
	if err := cmp.Or(m.markFinal(d.Final), m.rename(d.Renamed)); err != nil {
		return nil, err
	}
	for _, step := range []func() error{m.expand, m.tabulate, m.checkReach} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if err := m.checkRetired(d.Retired); err != nil {
		return nil, err
	}
	m.lookAhead()
	return m, nil
}

func (m *Machine) addNames(d Definition) {
	m.addStates(cmp.Or(d.Initial, projectionState))
	if d.isProjection() {
		m.undeclared = &event{targets: map[string][]string{projectionState: {projectionState}}}
		m.states[0].next = []*state{m.states[0]}
		m.states[0].allows.SetBit(&m.states[0].allows, m.undeclared.index, 1)
	}
	for _, name := range d.Ignore {
		m.event[name] = nil
	}
	for _, t := range d.Transitions {
		if m.event[t.Event] == nil {
			m.event[t.Event] = &event{index: len(m.events), targets: map[string][]string{}}
			m.events = append(m.events, t.Event)
		}
		if !t.fromAny() {
			m.addStates(t.From...)
		}
		m.addStates(t.targets()...)
	}
	for _, name := range d.Retired {
		m.addStates(name)
		m.state[name].retired = true
	}
}

func (m *Machine) addStates(names ...string) {
	for _, name := range names {
		if m.state[name] == nil {
			m.state[name] = &state{name: name, index: len(m.states)}
			m.states = append(m.states, m.state[name])
		}
	}
}

// expand makes one rule for each pair of state and event that is allowed, in
// the order of declaration.
func (m *Machine) expand() error {
	declaredBy := map[[2]string]int{} // by event and from, which may be "*"
	for i, t := range m.transitions {
		for j, from := range t.From {
			here := rule{transition: i, position: j}
			if m.IsFinal(from) {
				return here.fault(fmt.Errorf("%w: %q is final, so no transition may start from it", ErrFinal, from))
			}
			first, repeated := declaredBy[[2]string{t.Event, from}]
			if !repeated {
				declaredBy[[2]string{t.Event, from}] = i
			} else if u := m.transitions[first]; t.To != u.To || !slices.Equal(t.Or, u.Or) || t.After != u.After {
				return here.fault(ambiguity(from, u, t))
			}
		}
	}
	for i, t := range m.transitions {
		for j, from := range t.From {
			pair := [2]string{t.Event, from}
			if declaredBy[pair] != i {
				continue
			}
			declaredBy[pair] = -1 // t may list the state again
			if from != wildcard {
				m.rules = append(m.rules, rule{m.state[from], i, j})
				continue
			}
			before := len(m.rules)
			for _, s := range m.states {
				if _, own := declaredBy[[2]string{t.Event, s.name}]; !own && !s.final {
					m.rules = append(m.rules, rule{s, i, j})
				}
			}
			if len(m.rules) == before {
				return rule{transition: i}.fault(fmt.Errorf("%w: it stands for no state, since each is final or has its own transition for %q", ErrWildcard, t.Event))
			}
		}
	}
	return nil
}

func ambiguity(from string, a, b Transition) error {
	var hint string
	if a.After == b.After {
		hint = "; to let a handler choose, list the targets in one transition"
	}
	return fmt.Errorf("%w: %q leads from %q to both %s and %s%s", ErrAmbiguous, a.Event, from, a.outcome(), b.outcome(), hint)
}

func (t Transition) outcome() string {
	text := fmt.Sprintf("%q", t.To)
	if len(t.Or) > 0 {
		text = fmt.Sprintf("%q", t.targets())
	}
	if t.After > 0 {
		text += " after " + duration.Format(t.After)
	}
	return text
}

// tabulate fires only the declared pairs of state and event: fsm refuses all
// others, and scans every transition each time it does. It knows of one target
// for a pair, which is the default.
func (m *Machine) tabulate() error {
	events := make([]fsm.EventDesc, len(m.transitions))
	for _, r := range m.rules {
		t := m.transitions[r.transition]
		events[r.transition] = fsm.EventDesc{Name: t.Event, Src: append(events[r.transition].Src, r.from.name), Dst: t.To}
	}
	probe := fsm.NewFSM(m.Initial(), events, nil)
	for _, r := range m.rules {
		t, from := m.transitions[r.transition], r.from
		probe.SetState(from.name)
		// fsm reports a legal self-loop as NoTransitionError.
		if err := probe.Event(context.Background(), t.Event); err != nil && !errors.As(err, new(fsm.NoTransitionError)) {
			return r.fault(err)
		}
		e, targets := m.event[t.Event], slices.Clip(slices.Concat([]string{probe.Current()}, t.Or))
		e.targets[from.name] = targets
		from.allows.SetBit(&from.allows, e.index, 1)
		for _, to := range targets {
			from.next = append(from.next, m.state[to])
		}
		if t.After > 0 {
			from.deadlines, m.hasDeadlines = append(from.deadlines, Deadline{t.Event, t.After}), true
		}
	}
	for _, s := range m.states {
		slices.SortStableFunc(s.deadlines, func(a, b Deadline) int { return cmp.Compare(a.After, b.After) })
		s.deadlines = slices.Clip(s.deadlines)
	}
	return nil
}
