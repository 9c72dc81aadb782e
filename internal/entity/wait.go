package entity

import (
	"errors"
	"fmt"
	"hash/crc32"
)

func (d *decision) leased() bool { return d.line.wait.Owner == d.p.Owner }

// othersLease says that another process is seeing to the line's events. One that has
// claimed a gap or a deferred event has only its timer, which must not outlast that wait.
func (d *decision) othersLease() bool {
	w := &d.line.wait
	return w.Owner != 0 && !d.leased() && w.WakeAt > d.p.Now && !w.Kind.isGap() && !w.Kind.Defers()
}

// mustWait says that the first event is not this process's to try now.
func (d *decision) mustWait(w *Waiter) bool {
	switch l := d.line; {
	case l.wait.Kind == WaitHold && l.waitsOn(w):
		l.wait.Owner, l.wait.WakeAt = 0, 0
		return true
	case l.retries(w):
		return !d.leased()
	}
	return w.arrived == nil && d.othersLease()
}

// waitOn makes the wait one of the given kind for w, and reports whether it is new.
func (d *decision) waitOn(w *Waiter, kind WaitKind) bool {
	l := d.line
	if l.wait.Kind == kind && l.waitsOn(w) {
		return false
	}
	if kind != WaitReady {
		d.reliance |= onParked
	}
	l.wait = Wait{Kind: kind, Head: w.Fingerprint, HeadSeq: w.Seq, HeadType: w.Type, Since: d.p.Now}
	return true
}

// stamps returns those of the machines that have found that w must wait, with this one's.
func (d *decision) stamps(w *Waiter) Stamps {
	if !d.line.waitsOn(w) {
		return Stamps("").with(d.m)
	}
	return d.line.wait.Stamps.with(d.m)
}

// hold stops the entity until a machine that allows w runs, or an operator acts.
func (d *decision) hold(w *Waiter, kind WaitKind, cause string) {
	wait := &d.line.wait
	if wait.Kind.Defers() { // the machines that deferred it would not hold it
		wait.Stamps = ""
	}
	stamps := d.stamps(w)
	if d.waitOn(w, kind) && kind != WaitBelowFirst { // that one was counted as it arrived
		d.violate(string(kind), &w.Identity, cause)
	}
	wait.Cause, wait.Stamps, wait.Owner, wait.WakeAt = cause, stamps, 0, 0
}

// queue has a line wait for its turn. It needs no timer: the line before it has one, or is held.
func (d *decision) queue(w *Waiter) {
	d.waitOn(w, WaitQueued)
	d.line.wait.Owner, d.line.wait.WakeAt = 0, 0
}

func (d *decision) waitAfterFailure(w *Waiter, err error) {
	_, held := errors.AsType[holdError](err)
	switch l := d.line; {
	case l.holdsAnother(w) && (!held || w.refused()):
		d.reliance |= onParked
		d.retryLater(l.wait.Cause)
	case held:
		d.waitOn(w, WaitHold)
		l.wait.Cause = err.Error()
	default:
		d.waitOn(w, WaitRetry)
		d.retryLater(err.Error())
	}
}

// waitForLookup keeps an unseen entity's events parked until the hook answers.
func (d *decision) waitForLookup(w *Waiter) {
	l := d.line
	if l.wait.Kind != WaitRetry {
		l.wait = Wait{Kind: WaitRetry, Since: d.p.Now, WakeAt: WakeNow}
	}
	if l.pointAt(w); d.lookupFailure != nil {
		d.Failure, d.lookupFailure = d.lookupFailure, nil
		d.retryLater("the OnUnseen hook failed: " + d.Failure.Error())
	}
}

func (d *decision) retryLater(cause string) {
	w := &d.line.wait
	w.Attempts++
	delay := Backoff(int(w.Attempts), d.p.RetryMin, d.p.RetryMax)
	// Events that failed together spread out over the last quarter of the delay.
	spread := int64((uint64(w.Head) + uint64(crc32.ChecksumIEEE([]byte(d.e.Key)))) % uint64(delay/4+1))
	w.Cause, w.Owner, w.WakeAt = cause, 0, d.p.Now+delay-spread
}

// lease keeps other consumers off stored events that this one is draining, and has
// one of them take over should it die.
func (d *decision) lease() {
	l := d.line
	switch {
	case d.stop == atGapHook, l.wait.Kind == WaitHold, l.Unread:
	case l.wait.Kind == WaitGap && len(l.Page) > 0 && l.Page[0].arrived != nil && d.carriesLine():
	case len(l.Page) == 0:
		l.wait = Wait{Kind: WaitReady, Since: d.p.Now}
	case l.wait.Kind != WaitRetry || !l.waitsOn(&l.Page[0]):
		d.waitOn(&l.Page[0], WaitReady)
	}
	if !d.leased() || l.wait.WakeAt < d.p.Now+LeaseTime/2 {
		l.wait.Owner, l.wait.WakeAt = d.p.Owner, d.p.Now+LeaseTime
	}
}

// setAside has a line wait for the numbers before w or, if it is deferred, for a state.
func (d *decision) setAside(w *Waiter, outcome Outcome) stop {
	l, stamps := d.line, d.stamps(w)
	switch {
	case outcome != Defer && !l.wait.Kind.isGap():
		l.wait = Wait{Kind: WaitGap, Since: w.At}
	case outcome == Defer && (!l.wait.Kind.Defers() || !l.waitsOn(w)):
		d.countEarly(w)
		d.waitOn(w, WaitDeferred)
		l.wait.Since = w.DeferredAt
	}
	l.pointAt(w)
	l.wait.Stamps = stamps
	return aside
}

// countEarly starts the clock of an event that is deferred, unless it has been before.
func (d *decision) countEarly(w *Waiter) {
	if w.DeferredAt != 0 {
		return
	}
	if w.DeferredAt = d.p.Now; w.arrived == nil {
		d.Defer = append(d.Defer, Spot{d.line.ID, w.Slot})
	}
	d.violate(EarlyEvent, &w.Identity, fmt.Sprintf("%q is not allowed yet in state %q", d.m.Table.CurrentEvent(w.Type), d.Row.State))
}

// timeWait sets the timer of a line that is set aside, or acts on it: the timeout is
// counted once, the gap hook is asked until it has answered for the very numbers that
// are missing, and then the wait is overdue.
func (d *decision) timeWait() stop {
	w := &d.line.wait
	deadline := w.Since + d.m.GapTimeout
	switch {
	case !w.Kind.isGap() && !w.Kind.Defers(), w.Owner != 0 && !d.leased():
		return aside
	case w.Kind == WaitOverdue, w.Kind == WaitDeferredOverdue:
		w.Owner, w.WakeAt = 0, 0
		return aside
	case !w.TimedOut && (!d.leased() || d.p.Now < deadline):
		w.Owner, w.WakeAt = 0, deadline
		return aside
	case !d.leased():
		return aside
	case w.Kind == WaitDeferred:
		d.violate(GapTimeout, &Identity{Type: w.HeadType, Seq: w.HeadSeq}, fmt.Sprintf("no state allowed %q within %s", d.m.Table.CurrentEvent(w.HeadType), d.m.GapTimeoutText))
		w.Kind, w.TimedOut, w.OverdueAt, w.Owner, w.WakeAt = WaitDeferredOverdue, true, deadline, 0, 0
		return aside
	}
	gap := Span{d.m.Rules.Expected(d.src.Position), w.HeadSeq - 1}
	if !w.TimedOut {
		w.TimedOut = true
		d.violate(GapTimeout, &Identity{Seq: gap.From}, gap.bare()+" did not arrive within "+d.m.GapTimeoutText)
	}
	if d.m.OnGap {
		switch c, wanted := &d.e.call, (purpose{kind: Backfill, line: d.line.ID, gap: gap}); {
		case d.stop.runnable():
			return aside // it keeps its lease until the entity has nothing else to do
		case c.active(), d.callUsed, len(d.run) > 0, d.admitted < len(d.e.queue) && (d.outgrown || d.full() || d.advanced()):
			return atGapHook
		case c.purpose != wanted:
			*c = call{purpose: wanted, phase: asked, Task: Task{Kind: Backfill, Identity: Identity{Source: d.src.Name}, Gap: gap}}
			return atGapHook
		case c.err != nil:
			d.callUsed, d.Failure = true, c.err
			d.retryLater(c.err.Error())
			return aside
		}
		// What the hook had sent again must be read before anything is skipped.
		d.callUsed, deadline = true, d.p.Now
	}
	w.Kind, w.Cause, w.OverdueAt, w.Owner, w.WakeAt = WaitOverdue, "", deadline, 0, 0
	return aside
}
