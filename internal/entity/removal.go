package entity

import (
	"slices"

	"github.com/inorder/inorder/statemachine"
)

// Removal is the Event of the deadline at which a final entity is removed.
const Removal = ""

// Timed reports whether any state has a deadline, be it only a removal.
func (m *Machine) Timed() bool { return m.Retention != nil || m.Table.HasDeadlines() }

// Deadlines returns those of a state.
func (m *Machine) Deadlines(state string) []statemachine.Deadline {
	if m.Retention != nil && m.Table.IsFinal(state) {
		return m.Retention
	}
	return m.underEachName(m.Table.Deadlines(state))
}

// remove ends an entity whose removal this process has claimed, in a change that does
// nothing else. If it has more to do, the claim stands for the next one.
func (d *decision) remove() {
	claimed := func(dl Deadline) bool { return dl.Event == Removal && dl.Owner == d.p.Owner }
	d.Removes = d.Row.Timed && slices.ContainsFunc(d.Deadlines, claimed) && d.stop == free && d.admitted == len(d.e.queue) &&
		!d.advanced() && !d.Base.Parks() && len(d.Park)+len(d.Rejections) == 0
}

// dateRemoval counts a removal that is new to an entity from a step that left it in its final state, if one is at hand.
func (s *Snapshot) dateRemoval(fitted []Deadline) {
	removal := func(d Deadline) bool { return d.Event == Removal }
	i := slices.IndexFunc(fitted, removal)
	if i < 0 || slices.ContainsFunc(s.Deadlines, removal) {
		return
	}
	runs := []Steps{s.Row.Steps}
	for _, b := range s.Blocks {
		runs = append(runs, b.Steps)
	}
	for _, packed := range s.Row.Sources.All() {
		n, _, _ := packed.Unpack() // the row was checked as it was read
		runs = append(runs, n.Steps)
	}
	for _, steps := range runs {
		for step := range steps.All() {
			if d := &fitted[i]; s.Machine.Table.CurrentState(step.To) == s.Row.State && step.At < d.Since {
				*d = newDeadline(s.Machine.Deadlines(s.Row.State)[0], d.Version, step.At)
			}
		}
	}
}

// dropForgotten stores nothing of an entity whose key was erased.
func (d *decision) dropForgotten() stop {
	for _, ev := range d.e.queue[d.admitted:] {
		ev.decided = true
		d.Forgotten++
	}
	d.admitted = len(d.e.queue)
	return free
}
