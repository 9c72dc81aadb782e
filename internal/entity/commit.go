package entity

import (
	"cmp"
	"slices"
)

// Change returns what an entity that is Committing has decided, and about how many
// bytes of events that concerns.
func (e *Entity) Change() (_ *Change, bytes int64) {
	e.view.OnlyRow = e.view.empty()
	return &e.view.Change, e.view.bytes
}

// Admitted returns the arrivals that the change of an entity that is Committing has judged.
func (e *Entity) Admitted() []*Event { return e.queue[:e.view.admitted] }

// Committed says that the change is durable.
func (e *Entity) Committed(p *Process) {
	e.phase = Deciding
	e.settle(p)
}

// NotCommitted says that the change was not written, or may not have been. All is
// loaded and decided again. outdated says that another write came first; blame is
// set if what the call staged is at fault, which then counts as the call's failure.
func (e *Entity) NotCommitted(p *Process, outdated bool, blame error) {
	switch e.phase, e.contested = Deciding, e.contested || outdated; {
	case e.awaitsRun():
		if e.call = (call{}); !outdated { // nothing says which of its events is at fault
			e.runLimit = limitOf(len(e.view.run) / 2)
		}
	case blame != nil && e.view.callUsed:
		e.call.fail(blame)
	}
	e.forget(p)
}

// forget discards the view and whatever was decided in it.
func (e *Entity) forget(p *Process) {
	if e.view == nil {
		return
	}
	for _, ev := range e.queue[:e.view.admitted] {
		ev.decided = false
	}
	if e.view.few != nil && e.call.Kind != Run { // a run may outlast its view
		p.spareFew.Put(e.view.few)
	}
	p.spareViews.Put(e.view)
	e.view = nil
}

// settle ends a draft that is durable, or was empty.
func (e *Entity) settle(p *Process) {
	v := e.view
	p.Settled(e, &v.Change)
	undecided := slices.DeleteFunc(e.queue[:v.admitted], func(ev *Event) bool {
		if ev.decided {
			p.Released(e, ev, true)
		}
		return ev.decided
	})
	// The undecided move up to the rest of the queue, which may be long.
	gone := v.admitted - len(undecided)
	copy(e.queue[gone:], undecided)
	clear(e.queue[:gone])
	e.queue = e.queue[gone:]
	v.admitted, v.recalled = len(undecided), max(0, v.recalled-gone)

	if v.callUsed {
		e.lengthenRuns()
		e.call = call{}
	}
	e.contested, e.backedUp = false, e.backedUp && len(e.queue) > 0
	e.takeDuty(p)
	if v.spent() || len(e.queue) == 0 && e.duty == noDuty && !e.call.active() {
		e.forget(p)
	} else {
		v.nextDraft()
	}
}

// takeDuty notes whether the entity goes on with its stored events, and its leases.
func (e *Entity) takeDuty(p *Process) {
	v := e.view
	if e.duty == toReload {
		return
	}
	if !v.Row.Parks() && len(e.leased) == 0 && (v.OnlyRow || !v.hasClaimed(p)) {
		e.duty, e.leaseEnds = noDuty, 0
		return
	}
	e.leased = slices.DeleteFunc(e.leased, func(id LineID) bool { return v.loaded.findLine(id) != nil && !v.loaded.findLine(id).Unread })
	var ends Micros
	for _, l := range v.loaded.Lines {
		if l.wait.Owner != p.Owner || l.Unread && l != v.next {
			continue
		}
		if l.wait != l.Wait || e.leaseEnds == 0 {
			ends = l.wait.WakeAt
		}
		if !l.ID.Own() && !slices.Contains(e.leased, l.ID) {
			e.leased = slices.Insert(e.leased, 0, l.ID)
		}
	}
	if v.raced && len(v.Waits) > 0 {
		ends = v.Waits[0].WakeAt
	}
	switch {
	case v.Row.Parks() && (v.raced || v.stop.runnable()), v.hasClaimed(p) && !v.Removes:
		e.duty, e.leaseEnds = toDrain, cmp.Or(ends, e.leaseEnds)
	case len(e.leased) > 0 && v.loaded.Partial: // more were claimed than one load is for
		e.duty = toReload
	default:
		e.duty, e.leaseEnds, e.leased = noDuty, 0, nil
	}
}
