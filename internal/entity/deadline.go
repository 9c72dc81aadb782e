package entity

import (
	"cmp"
	"slices"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// ByDeadline is the Seq of an event that a deadline has raised. Its Fingerprint is the
// deadline's Version.
const ByDeadline sequence.Number = -3

// Deadline is what is due to an entity for staying in its state: an event, or its [Removal].
type Deadline struct {
	Event string
	// Version is the entity's when its clock started, and so tells one stay from another.
	Version      int64
	Since, DueAt Micros
	// WakeAt is as in Wait, but it is claimed only once the group has read all that was
	// written by then. It is 0 once it is raised, and while the entity delays it.
	WakeAt Micros
	Owner  int64
	Raised bool
}

// Delayed says that it is due, and the entity's own events have to come first.
func (d *Deadline) Delayed() bool { return !d.Raised && d.WakeAt == 0 }

func newDeadline(declared statemachine.Deadline, version int64, now Micros) Deadline {
	due := now + declared.After.Microseconds()
	return Deadline{Event: declared.Event, Version: version, Since: now, DueAt: due, WakeAt: due}
}

// indexOfDeadline finds the one that raised an event, or returns -1 if the entity has left that state.
func indexOfDeadline(deadlines []Deadline, raised *Identity) int {
	return slices.IndexFunc(deadlines, func(d Deadline) bool { return d.Event == raised.Type && d.Version == raised.Fingerprint })
}

func hasDeadline(deadlines []Deadline, raised *Identity) bool {
	return indexOfDeadline(deadlines, raised) >= 0
}

// moveTo puts the entity in a state. Leaving one cancels its deadlines; staying does not restart them.
func (c *Change) moveTo(m *Machine, state string, now Micros) {
	if state != c.Row.State {
		c.Row.State = state
		c.startDeadlines(m, now)
	}
}

func (c *Change) startDeadlines(m *Machine, now Micros) {
	var deadlines []Deadline
	if m.Timed() && !c.Row.Unseen {
		for _, declared := range m.Deadlines(c.Row.State) {
			deadlines = append(deadlines, newDeadline(declared, c.Row.Version, now))
		}
	}
	c.setDeadlines(deadlines)
}

func (c *Change) setDeadlines(deadlines []Deadline) {
	c.Deadlines, c.Row.Timed = deadlines, len(deadlines) > 0
	c.SetsDeadlines = c.Base.Timed || c.Row.Timed
}

// fitted returns deadlines as this definition of the machine has them, soonest first. One
// that is new starts now. One that it lacks stays until it is due, for other definitions' sake.
func (m *Machine) fitted(deadlines []Deadline, row *Row, now Micros) []Deadline {
	declared := m.Deadlines(row.State)
	deadlines = slices.DeleteFunc(slices.Clone(deadlines), func(d Deadline) bool {
		return !d.Raised && d.DueAt <= now && !slices.ContainsFunc(declared, func(o statemachine.Deadline) bool { return o.Event == d.Event })
	})
	for _, o := range declared {
		fit := newDeadline(o, row.Version, now)
		switch clock, running := m.Clock(deadlines, o.Event); {
		case clock.Raised:
			fit, fit.Event = clock, o.Event
		case running:
			fit = newDeadline(o, clock.Version, clock.Since)
		}
		if i := slices.IndexFunc(deadlines, func(d Deadline) bool { return d.Event == o.Event }); i < 0 {
			deadlines = append(deadlines, fit)
		} else if d := &deadlines[i]; !d.Raised && (fit.Raised || d.DueAt != fit.DueAt || d.Version != fit.Version) {
			*d = fit
		}
	}
	SortDeadlines(deadlines)
	return deadlines
}

// SortDeadlines puts the soonest first.
func SortDeadlines(deadlines []Deadline) {
	slices.SortFunc(deadlines, func(a, b Deadline) int { return cmp.Or(cmp.Compare(a.DueAt, b.DueAt), cmp.Compare(a.Event, b.Event)) })
}

// FitDeadlines returns the change that gives an entity the deadlines which its machine
// has gained or changed since it entered its state, or nil.
func (s *Snapshot) FitDeadlines(now Micros) *Change {
	if s.Row.Revision == 0 || s.Row.Unseen || !s.Machine.Table.HasState(s.Row.State) {
		return nil
	}
	fitted := s.Machine.fitted(s.Deadlines, &s.Row, now)
	if s.dateRemoval(fitted); slices.Equal(fitted, s.Deadlines) {
		return nil
	}
	c := s.amend(now)
	c.Row.Version = s.Row.Version
	c.setDeadlines(fitted)
	return c
}

func (v *view) hasClaimed(p *Process) bool {
	return slices.ContainsFunc(v.Deadlines, func(d Deadline) bool { return d.Owner == p.Owner })
}

// raiseDeadline puts in line the event of the earliest deadline, if this process has
// claimed that or a later one. It follows all stored events that can go on.
func (d *decision) raiseDeadline() bool {
	if !d.Row.Timed || !d.hasClaimed(d.p) {
		return false
	}
	if d.reliance |= onParked; !d.m.Table.HasState(d.Row.State) {
		d.leaveDeadlines()
		return false
	}
	if d.setDeadlines(d.m.fitted(d.Deadlines, &d.Row, d.p.Now)); !d.hasClaimed(d.p) {
		return false
	}
	dl := &d.Deadlines[slices.IndexFunc(d.Deadlines, func(dl Deadline) bool { return !dl.Raised })]
	if d.delays(dl) {
		for i := range d.Deadlines {
			if dl := &d.Deadlines[i]; dl.Owner == d.p.Owner {
				dl.Owner, dl.WakeAt = 0, 0
			}
		}
		return false
	}
	if dl.Event == Removal { // that waits for the arrivals too
		return false
	}
	ev := &Event{Identity: d.markRaised(*dl)}
	d.Unrecorded = ByTime
	d.turnTo(d.loaded.OpenLine(d.m.lineOf(&ev.Identity)))
	d.enter(new(d.waiter(ev)))
	return true
}

// delays says that an event which came in time may yet change the state, or would be removed with no outcome.
func (d *decision) delays(dl *Deadline) bool {
	return slices.ContainsFunc(d.loaded.Lines, func(l *Line) bool {
		return !l.idle() && (l.stop == blocked || d.m.Delays(l.wait.Kind) || dl.Event == Removal)
	})
}

// Delays reports whether a line with that kind of wait keeps deadlines from being raised.
func (m *Machine) Delays(k WaitKind) bool {
	return k == WaitGap || k == WaitOverdue && m.SkipsGaps || !k.isGap() && !k.Defers()
}

// resumeDeadlines has those that were delayed claimed anew, once nothing delays them.
func (d *decision) resumeDeadlines() {
	for i := range d.Deadlines {
		if dl := &d.Deadlines[i]; dl.Delayed() && !d.stop.runnable() && !d.delays(dl) {
			dl.WakeAt, d.SetsDeadlines = d.p.Now, true
			d.reliance |= onParked
		}
	}
}
