package entity

import "slices"

func (p *Process) gaveUp(ev *Event) bool {
	return p.Stopping || ev.Tenure != 0 && ev.Tenure <= p.Revoked
}

// dropRevoked leaves to the next owner the events of partitions that were given up.
// A call that has begun is seen through: if it is still running its event is parked
// under this process's lease, so that the next owner does not run it as well.
func (e *Entity) dropRevoked(p *Process) {
	if e.spared == p.Revoked && !p.Stopping {
		return
	}
	oldest := slices.IndexFunc(e.queue, func(ev *Event) bool { return ev.Tenure != 0 })
	if !p.Stopping && (oldest < 0 || !p.gaveUp(e.queue[oldest])) {
		e.spared = p.Revoked
		return
	}
	c := &e.call
	if c.Arrived != nil && c.Arrived.Tenure != 0 && c.Arrived.Tenure <= p.Lost {
		c.purpose = purpose{} // it may have read what the store no longer has
	}
	keep := 0
	if c.forEvent() && (c.phase != asked || c.Kind != c.purpose.kind && !p.Stopping) {
		if c.slow, keep = true, slices.Index(e.queue, c.Arrived)+1; e.view != nil {
			keep = max(keep, e.view.admitted)
			e.view.recalled = min(e.view.recalled, keep)
		}
	} else {
		if e.forget(p); c.phase != running {
			*c = call{}
		}
		if p.Stopping {
			e.duty = noDuty
		}
	}
	e.release(p, keep, p.gaveUp)
}

// release hands back with no outcome those events that are gone, but not the first few.
func (e *Entity) release(p *Process, keep int, gone func(*Event) bool) {
	rest := slices.DeleteFunc(e.queue[keep:], func(ev *Event) bool {
		if !gone(ev) {
			return false
		}
		p.Released(e, ev, false)
		return true
	})
	e.queue = e.queue[:keep+len(rest)]
}

// Abandon says that the machine's records are read anew, and that what it has stored may be
// gone. Nothing that the entity has in hand by now is seen through, not even a call.
func (e *Entity) Abandon() {
	e.abandoned = true
	for _, ev := range e.queue {
		ev.abandoned = true
	}
}

func (e *Entity) dropAbandoned(p *Process) {
	if e.forget(p); e.Calling() {
		e.call.purpose = purpose{}
	} else {
		e.call = call{}
	}
	e.abandoned, e.duty, e.leaseEnds, e.leased, e.standing, e.wants = false, noDuty, 0, nil, nil, wants{}
	e.release(p, 0, func(ev *Event) bool { return ev.abandoned })
}
