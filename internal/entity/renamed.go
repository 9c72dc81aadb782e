package entity

import (
	"slices"

	"github.com/inorder/inorder/statemachine"
)

// A machine's table takes old names for the new. Beyond that, renames are handled so that
// a process with the definition from before them can run beside one that has them:
//
//   - An event keeps the type that it came with, and so its fingerprint, its line and its
//     idempotency key. A repeat under another name is known by its aliases.
//   - A state is renamed as its row is read. A definition that lacks it holds the entity,
//     and leaves its deadlines to others.
//   - A deadline is kept under each of its names, so that every definition finds its own
//     clock. They are raised together, as the oldest.

// aliases returns the fingerprints that an event would have under its other names.
func (s *Snapshot) aliases(id *Identity, body *Body) []int64 {
	if m := s.Machine; m.Table.HasOtherNames(id.Type) && body != nil {
		return m.Aliases(m, s.Key, id, body)
	}
	return nil
}

// SameEvent reports whether two types are names of one event.
func (m *Machine) SameEvent(a, b string) bool {
	return m.Table.CurrentEvent(a) == m.Table.CurrentEvent(b)
}

// underEachName has each deadline once for every name of its event.
func (m *Machine) underEachName(deadlines []statemachine.Deadline) (all []statemachine.Deadline) {
	if !slices.ContainsFunc(deadlines, func(d statemachine.Deadline) bool { return m.Table.HasOtherNames(d.Event) }) {
		return deadlines
	}
	for _, d := range deadlines {
		for _, d.Event = range m.Table.EventNames(d.Event) {
			all = append(all, d)
		}
	}
	return all
}

// Clock returns the deadline that counts among those of an event's names: one that is
// raised, or else the first to have started.
func (m *Machine) Clock(deadlines []Deadline, event string) (clock Deadline, found bool) {
	for _, d := range deadlines {
		if m.SameEvent(d.Event, event) && (!found || !clock.Raised && (d.Raised || d.Since < clock.Since)) {
			clock, found = d, true
		}
	}
	return clock, found
}

// markRaised returns the event that a deadline raises.
func (d *decision) markRaised(due Deadline) Identity {
	for i := range d.Deadlines {
		if dl := &d.Deadlines[i]; d.m.SameEvent(dl.Event, due.Event) {
			dl.Raised, dl.Owner, dl.WakeAt = true, 0, 0
		}
	}
	return Identity{Type: d.m.Table.EventNames(due.Event)[0], Seq: ByDeadline, Fingerprint: due.Version}
}

// leaveDeadlines gives up those that this process has claimed, in a state that its machine
// lacks. They come back less and less often, since no other may have it either.
func (d *decision) leaveDeadlines() {
	const soonest, latest Micros = 1e6, 3600e6
	d.setDeadlines(slices.Clone(d.Deadlines))
	for i := range d.Deadlines {
		if dl := &d.Deadlines[i]; dl.Owner == d.p.Owner {
			dl.Owner, dl.WakeAt = 0, d.p.Now+min(max((d.p.Now-dl.DueAt)/4, soonest), latest)
		}
	}
}
