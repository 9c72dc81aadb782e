package statemachine

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// checkParts finds the faults that show in one part of d by itself.
func (d Definition) checkParts() error {
	if err := CheckName(d.Name); err != nil {
		return &Error{"name", err}
	}
	if i, err := checkStates(d.Retired); err != nil {
		return &Error{fmt.Sprintf("retired[%d]", i), err}
	}
	if d.isProjection() && len(d.Retired) > 0 {
		return &Error{"retired", fmt.Errorf("%w: with no transitions nothing could leave it; rename it to %q", ErrRetired, projectionState)}
	}
	if d.isProjection() {
		return d.checkIgnore()
	}
	const projection = "or leave out both initial and transitions to allow every event"
	if d.Initial == "" {
		return &Error{"initial", fmt.Errorf("%w: name a state, %s", ErrMissing, projection)}
	}
	if err := checkOwnName(d.Initial); err != nil {
		return &Error{"initial", err}
	}
	if len(d.Transitions) == 0 {
		return &Error{"transitions", fmt.Errorf("%w: declare at least one, %s", ErrMissing, projection)}
	}
	for i, t := range d.Transitions {
		if part, err := t.check(); err != nil {
			return &Error{fmt.Sprintf("transitions[%d].%s", i, part), err}
		}
	}
	return d.checkIgnore()
}

// checkOwnName is CheckName where a name cannot stand for others.
func checkOwnName(name string) error {
	if name == wildcard {
		return fmt.Errorf("%w: it cannot name a state or an event, and belongs in from or ignore", ErrWildcard)
	}
	return CheckName(name)
}

func (t Transition) check() (part string, err error) {
	if err := checkOwnName(t.Event); err != nil {
		return "event", err
	}
	if len(t.From) == 0 {
		return "from", ErrMissing
	}
	for i, from := range t.From {
		err := CheckName(from)
		if from == wildcard && len(t.From) > 1 {
			err = fmt.Errorf("%w: it cannot be listed with other states", ErrWildcard)
		}
		if err != nil {
			return fmt.Sprintf("from[%d]", i), err
		}
	}
	if i, err := checkStates(t.targets()); err != nil {
		if len(t.Or) == 0 {
			return "to", err
		}
		return fmt.Sprintf("to[%d]", i), err
	}
	if t.After != 0 && t.After < time.Millisecond {
		return "after", fmt.Errorf("%w: %s is less than a millisecond", ErrDeadline, t.After)
	}
	return "", nil
}

// checkStates returns the first state of a list that is badly named or repeated.
func checkStates(states []string) (int, error) {
	seen := make(map[string]bool, len(states))
	for i, state := range states {
		if err := checkOwnName(state); err != nil {
			return i, err
		}
		if seen[state] {
			return i, fmt.Errorf("%w: %q is listed twice", ErrRepeated, state)
		}
		seen[state] = true
	}
	return 0, nil
}

func (d Definition) checkIgnore() error {
	declared := map[string]bool{}
	for _, t := range d.Transitions {
		declared[t.Event] = true
	}
	for i, event := range d.Ignore {
		err := CheckName(event)
		switch {
		case declared[event]:
			err = fmt.Errorf("%w: %q has a transition", ErrIgnored, event)
		case event == wildcard && d.isProjection():
			err = fmt.Errorf("%w: with no transitions it would ignore every event; remove it, since a type needs no handler", ErrWildcard)
		}
		if err != nil {
			return &Error{fmt.Sprintf("ignore[%d]", i), err}
		}
	}
	return nil
}

// markFinal expects m to have its states.
func (m *Machine) markFinal(final []string) error {
	fault := func(i int, err error) error { return &Error{fmt.Sprintf("final[%d]", i), err} }
	if i, err := checkStates(final); err != nil {
		return fault(i, err)
	}
	for i, name := range final {
		switch s := m.state[name]; {
		case s == nil:
			return fault(i, fmt.Errorf("%w: no transition leads to %q; if entities are still in it, list it in retired too", ErrFinal, name))
		case name == m.Initial():
			return fault(i, fmt.Errorf("%w: %q is the initial state", ErrFinal, name))
		default:
			s.final = true
		}
	}
	return nil
}

// checkReach blames a state that no transition enters ahead of the states
// that are cut off behind it, since that is where a misspelling is.
func (m *Machine) checkReach() error {
	initial := m.states[0]
	if len(initial.next) == 0 && len(m.rules) > 0 {
		return &Error{"initial", fmt.Errorf("%w %q: no transition leaves the initial state %q", ErrUnreachable, m.rules[0].from.name, initial.name)}
	}
	entered := make([]bool, len(m.states))
	for _, from := range m.states {
		for _, to := range from.next {
			entered[to.index] = entered[to.index] || from != to
		}
	}
	return cmp.Or(m.checkStartsIn(entered), m.checkStartsIn(m.reachable(m.starts()...)))
}

// checkRetired refuses one that a new entity can still get to.
func (m *Machine) checkRetired(retired []string) error {
	reached := m.reachable(m.states[0])
	for i, name := range retired {
		if s := m.state[name]; s.index == 0 || reached[s.index] {
			return &Error{fmt.Sprintf("retired[%d]", i), fmt.Errorf("%w: a new entity can still get to %q", ErrRetired, name)}
		}
	}
	return nil
}

// checkStartsIn blames a rule that names its state ahead of one from "*".
func (m *Machine) checkStartsIn(states []bool) error {
	for _, fromAny := range [...]bool{false, true} {
		i := slices.IndexFunc(m.rules, func(r rule) bool {
			return r.from.index != 0 && !r.from.retired && !states[r.from.index] && m.transitions[r.transition].fromAny() == fromAny
		})
		if i >= 0 {
			r := m.rules[i]
			return r.fault(fmt.Errorf("%w %q: nothing leads to it from %q; if entities are still in it, list it in retired", ErrUnreachable, r.from.name, m.Initial()))
		}
	}
	return nil
}
