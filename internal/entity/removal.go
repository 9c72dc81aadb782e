package entity

import (
	"cmp"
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

// dateRemoval counts a removal that is new to an entity from the earliest step at hand of its stay in its final state.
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
	var steps []Step
	for _, run := range runs {
		steps = slices.AppendSeq(steps, run.All())
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(b.Version, a.Version) })
	for _, step := range steps {
		if s.Machine.Table.CurrentState(step.To) != s.Row.State { // it may have been there before it was final
			return
		}
		if d := &fitted[i]; step.At < d.Since {
			*d = newDeadline(s.Machine.Deadlines(s.Row.State)[0], d.Version, step.At)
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
