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
	rest := slices.DeleteFunc(e.queue[keep:], func(ev *Event) bool {
		gone := p.gaveUp(ev)
		if gone {
			p.Released(e, ev, false)
		}
		return gone
	})
	e.queue = e.queue[:keep+len(rest)]
}
