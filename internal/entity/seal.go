package entity

import "slices"

// seal completes the change, and reports whether it writes anything.
func (d *decision) seal() bool {
	carried := d.carriesLine()
	d.Row.OthersWait = d.loaded.Partial
	for _, l := range d.loaded.Lines {
		if d.turnTo(l); !carried {
			d.parkArrivals()
		}
		d.sealLine()
	}
	for _, src := range d.loaded.Sources {
		d.record(src, d.Steps)
		d.keep(src)
	}
	if d.Row == d.Base && !d.SetsDeadlines && !d.Removes && len(d.Waits)+len(d.Sources)+len(d.Rejections)+len(d.Violations) == 0 {
		return false
	}
	if d.Base.Revision == 0 && !d.SetsDeadlines {
		d.startDeadlines(d.m, d.p.Now)
	}
	d.Row.Revision, d.At = d.Base.nextRevision(d.p.Now), d.p.Now
	// Only one source's dense numbers prove that nothing parked meanwhile should have come first.
	if d.m.dense() && d.advanced() && d.reliance&onParked == 0 && len(d.Park) == 0 && len(d.loaded.Lines) == 1 {
		d.lenientFor = d.p.Owner
	}
	return true
}

func (d *decision) parkArrivals() {
	for i := range d.line.Page {
		if w := &d.line.Page[i]; w.arrived != nil {
			d.park(w)
		}
	}
}

// sealLine gives a line with parked events its wait. Whichever can go on has a lease,
// or is queued behind one that has, so that no crash leaves it without a timer.
func (d *decision) sealLine() {
	l := d.line
	if l.Parked+l.parks == 0 && l.wait.Kind == "" && !d.Base.Parks() {
		return
	}
	waiting := l.Parked+l.parks-l.unparks > 0
	switch {
	case !waiting:
		l.wait = Wait{}
	case l == d.next && d.stop.runnable():
		d.lease()
	case l.stop == free && len(l.Page) > 0 && !l.wait.Kind.Holds() && !d.othersLease():
		d.queue(&l.Page[0])
	case l.wait.Kind == "":
		l.wait = readyWait(d.p.Now)
	}
	if l.ID.Own() {
		d.Row.Waiting = waiting
	} else if waiting {
		if d.Row.OthersWait = true; len(l.Page) > 0 {
			l.wait.Arrival = l.arrival()
		}
	}
	if l.wait != l.Wait || l.parks+l.unparks > 0 {
		d.Waits = append(d.Waits, LineWait{l.ID, l.wait, l.parks - l.unparks})
	}
}

// carriesLine says that the events in line need not be parked: they are about to
// run, and would be judged the same if a crash made them arrive again.
func (d *decision) carriesLine() bool {
	if d.stop != atCommit || !d.m.dense() || d.e.spilling() || len(d.Park) > 0 || d.reliance&onLine != 0 {
		return false
	}
	return !slices.ContainsFunc(d.loaded.Lines, func(l *Line) bool {
		return l != d.next && l.stop == free && !l.idle() || slices.ContainsFunc(l.Page, func(w Waiter) bool {
			return w.arrived != nil && (l != d.next || w.arrived.Tenure == 0 || w.DeferredAt != 0)
		})
	})
}
