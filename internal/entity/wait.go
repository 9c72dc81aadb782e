package entity

import (
	"errors"
	"hash/crc32"
)

func (d *decision) leased() bool { return d.wait.Owner == d.p.Owner }

func (v *view) waitsOn(w *Waiter) bool {
	return v.wait.Head == w.Fingerprint && v.wait.HeadSeq == w.Seq
}

// holdsAnother says that w has got in front of an event that its handler held.
// Only an operator may end that wait, so w borrows just its timer.
func (v *view) holdsAnother(w *Waiter) bool { return v.wait.Kind == WaitHold && !v.waitsOn(w) }

// retries says that the wait's timer and attempts are for a call of w's that failed.
func (v *view) retries(w *Waiter) bool {
	return v.wait.Kind == WaitRetry && v.waitsOn(w) || v.holdsAnother(w) && v.wait.Attempts > 0
}

// pointAt makes w the wait's first event. What other machines made of another
// event says nothing about this one.
func (v *view) pointAt(w *Waiter) {
	if !v.waitsOn(w) {
		v.wait.Head, v.wait.HeadSeq, v.wait.HeadType, v.wait.Stamps = w.Fingerprint, w.Seq, w.Type, ""
	}
}

// mustWait says that the first event is not this process's to try now.
func (d *decision) mustWait(w *Waiter) bool {
	switch {
	case d.wait.Kind == WaitHold && d.waitsOn(w):
		d.wait.Owner, d.wait.WakeAt = 0, 0
		return true
	case d.retries(w):
		return !d.leased()
	}
	return w.arrived == nil && d.wait.Owner != 0 && !d.leased() && d.wait.WakeAt > d.p.Now
}

// waitOn makes the wait one of the given kind for w, and reports whether it is new.
func (d *decision) waitOn(w *Waiter, kind WaitKind) bool {
	if d.wait.Kind == kind && d.waitsOn(w) {
		return false
	}
	if kind != WaitReady {
		d.reliance |= onParked
	}
	d.wait = Wait{Kind: kind, Head: w.Fingerprint, HeadSeq: w.Seq, HeadType: w.Type, Since: d.p.Now}
	return true
}

// stamps returns those of the machines that have found that w must wait, with this one's.
func (d *decision) stamps(w *Waiter) Stamps {
	if !d.waitsOn(w) {
		return Stamps("").with(d.m)
	}
	return d.wait.Stamps.with(d.m)
}

// hold stops the entity until a machine that allows w runs, or an operator acts.
func (d *decision) hold(w *Waiter, kind WaitKind, cause string) {
	stamps := d.stamps(w)
	if d.waitOn(w, kind) && kind != WaitBelowFirst { // that one was counted as it arrived
		d.violate(string(kind), &w.Identity, cause)
	}
	d.wait.Cause, d.wait.Stamps, d.wait.Owner, d.wait.WakeAt = cause, stamps, 0, 0
}

func (d *decision) waitAfterFailure(w *Waiter, err error) {
	_, held := errors.AsType[holdError](err)
	switch {
	case d.holdsAnother(w) && (!held || w.refused()):
		d.reliance |= onParked
		d.retryLater(d.wait.Cause)
	case held:
		d.waitOn(w, WaitHold)
		d.wait.Cause = err.Error()
	default:
		d.waitOn(w, WaitRetry)
		d.retryLater(err.Error())
	}
}

// waitForLookup keeps an unseen entity's events parked until the hook answers.
func (d *decision) waitForLookup(w *Waiter) {
	if d.wait.Kind != WaitRetry {
		d.wait = Wait{Kind: WaitRetry, Since: d.p.Now, WakeAt: WakeNow}
	}
	if d.pointAt(w); d.lookupFailure != nil {
		d.Failure, d.lookupFailure = d.lookupFailure, nil
		d.retryLater("the OnUnseen hook failed: " + d.Failure.Error())
	}
}

func (d *decision) retryLater(cause string) {
	d.wait.Attempts++
	delay := Backoff(int(d.wait.Attempts), d.p.RetryMin, d.p.RetryMax)
	// Events that failed together spread out over the last quarter of the delay.
	spread := int64((uint64(d.wait.Head) + uint64(crc32.ChecksumIEEE([]byte(d.e.Key)))) % uint64(delay/4+1))
	d.wait.Cause, d.wait.Owner, d.wait.WakeAt = cause, 0, d.p.Now+delay-spread
}

// lease keeps other consumers off stored events that this one is draining, and has
// one of them take over should it die.
func (d *decision) lease() {
	switch {
	case d.stop == atGapHook, d.wait.Kind == WaitHold:
	case d.wait.Kind == WaitGap && len(d.line) > 0 && d.line[0].arrived != nil && d.carriesLine():
	case len(d.line) == 0:
		d.wait = Wait{Kind: WaitReady, Since: d.p.Now}
	case d.wait.Kind != WaitRetry || !d.waitsOn(&d.line[0]):
		d.waitOn(&d.line[0], WaitReady)
	}
	if !d.leased() || d.wait.WakeAt < d.p.Now+LeaseTime/2 {
		d.wait.Owner, d.wait.WakeAt = d.p.Owner, d.p.Now+LeaseTime
	}
}

func (d *decision) waitForGap(w *Waiter) {
	stamps := d.stamps(w)
	if !d.wait.Kind.isGap() {
		d.wait = Wait{Kind: WaitGap, Since: w.At}
	}
	d.pointAt(w)
	d.wait.Stamps = stamps
}

// timeGap sets the timer of an entity that a gap blocks, or acts on it: the timeout
// is counted once, the hook is asked until it has answered for the very numbers
// that are missing, and then the gap is overdue.
func (d *decision) timeGap() stop {
	w := &d.wait
	deadline := w.Since + d.m.GapTimeout
	switch {
	case !w.Kind.isGap(), w.Owner != 0 && !d.leased():
		return blocked
	case w.Kind == WaitOverdue:
		w.Owner, w.WakeAt = 0, 0
		return blocked
	case !w.TimedOut && (!d.leased() || d.p.Now < deadline):
		w.Owner, w.WakeAt = 0, deadline
		return blocked
	case !d.leased():
		return blocked
	}
	gap := Span{d.m.Rules.Expected(d.Row.Position), w.HeadSeq - 1}
	if !w.TimedOut {
		w.TimedOut = true
		d.violate(GapTimeout, &Identity{Seq: gap.From}, gap.bare()+" did not arrive within "+d.m.GapTimeoutText)
	}
	if d.m.OnGap {
		switch c, wanted := &d.e.call, (purpose{kind: Backfill, gap: gap}); {
		case c.active(), d.callUsed, d.admitted < len(d.e.queue) && (d.outgrown || d.full() || d.advanced()):
			return atGapHook
		case c.purpose != wanted:
			*c = call{purpose: wanted, phase: asked, Task: Task{Kind: Backfill, Gap: gap}}
			return atGapHook
		case c.err != nil:
			d.callUsed, d.Failure = true, c.err
			d.retryLater(c.err.Error())
			return blocked
		}
		// What the hook had sent again must be read before anything is skipped.
		d.callUsed, deadline = true, d.p.Now
	}
	w.Kind, w.Cause, w.OverdueAt, w.Owner, w.WakeAt = WaitOverdue, "", deadline, 0, 0
	return blocked
}
