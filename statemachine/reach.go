package statemachine

import (
	"math"
	"slices"
)

// AllowsLater reports whether event is [Legal] in some state that one or more
// transitions lead to from state, by any of their targets. Deadlines count.
func (m *Machine) AllowsLater(state, event string) bool {
	s, e := m.find(state), m.lookUp(event)
	return s != nil && e != nil && s.later.Bit(e.index) == 1
}

// Awaited returns the states that make [Machine.AllowsLater] true, in the order
// of [Machine.States]. It searches the machine, and the result is the caller's.
func (m *Machine) Awaited(state, event string) []string {
	if !m.AllowsLater(state, event) {
		return nil
	}
	var awaited []string
	for i, reached := range m.reachable(m.find(state)) {
		if name := m.states[i].name; reached && m.Targets(name, event) != nil {
			awaited = append(awaited, name)
		}
	}
	return awaited
}

// reachable says by index which states one or more transitions lead to.
func (m *Machine) reachable(from ...*state) []bool {
	reached := make([]bool, len(m.states))
	for queue := slices.Clip(from); len(queue) > 0; queue = queue[1:] {
		for _, to := range queue[0].next {
			if !reached[to.index] {
				reached[to.index] = true
				queue = append(queue, to)
			}
		}
	}
	return reached
}

// lookAhead fills in what each state allows later. It follows each move once,
// by Tarjan's search for cycles: the states on one all have the same future.
func (m *Machine) lookAhead() {
	const unseen, done = 0, math.MaxInt
	var open []*state
	low := make([]int, len(m.states)) // the least depth in open that a state leads back to
	var visit func(*state)
	visit = func(s *state) {
		open = append(open, s)
		depth := len(open)
		low[s.index] = depth
		for _, to := range s.next {
			if low[to.index] == unseen {
				visit(to)
			}
			low[s.index] = min(low[s.index], low[to.index])
			s.later.Or(&s.later, &to.allows).Or(&s.later, &to.later)
		}
		if low[s.index] == depth {
			for _, member := range open[depth-1:] {
				member.later.Set(&s.later)
				low[member.index] = done
			}
			open = open[:depth-1]
		}
	}
	for _, s := range m.starts() {
		if low[s.index] == unseen {
			visit(s)
		}
	}
}

// starts returns the states that an entity can be in although nothing leads to them.
func (m *Machine) starts() []*state {
	return slices.DeleteFunc(slices.Clone(m.states), func(s *state) bool { return s.index != 0 && !s.retired })
}
