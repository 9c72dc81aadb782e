package main

import (
	"fmt"
	"slices"

	"github.com/inorder/inorder/statemachine"
)

// deadEnds warns of states that look misspelt, or missing from a machine's final ones.
func deadEnds(m *statemachine.Machine) (warnings []string) {
	states, moves, transitions := m.States(), m.Moves(), m.Transitions()
	if !slices.ContainsFunc(states, m.IsFinal) {
		return nil
	}
	for _, state := range states {
		switch {
		case m.IsFinal(state):
		case !slices.ContainsFunc(moves, func(move statemachine.Move) bool { return move.From == state && move.To != state }):
			warnings = append(warnings, fmt.Sprintf("state %q is not final, and has no way out", state))
		case !slices.ContainsFunc(transitions, func(t statemachine.Transition) bool { return slices.Contains(t.From, state) }):
			warnings = append(warnings, fmt.Sprintf(`state %q is not final, and has no way out but by "*"`, state))
		}
	}
	return warnings
}

// idleDeadlines warns of deadlines that an earlier one always cancels. One from "*" is
// meant for whichever states have nothing sooner.
func idleDeadlines(m *statemachine.Machine) (warnings []string) {
	transitions := m.Transitions()
	for _, state := range m.States() {
		deadlines := m.Deadlines(state)
		first := slices.IndexFunc(deadlines, func(d statemachine.Deadline) bool { return !slices.Contains(m.Targets(state, d.Event), state) })
		if first < 0 {
			continue
		}
		for _, d := range deadlines[first+1:] {
			if slices.ContainsFunc(transitions, func(t statemachine.Transition) bool { return t.Event == d.Event && slices.Contains(t.From, state) }) {
				warnings = append(warnings, fmt.Sprintf("the deadline %q never fires in state %q: %q comes first, and leaves the state", d.Event, state, deadlines[first].Event))
			}
		}
	}
	return warnings
}
