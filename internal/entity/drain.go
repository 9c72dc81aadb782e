package entity

import (
	"cmp"
	"slices"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// drain gives the events in line their outcomes while it can. Of those that are first
// in their lines and can go on, the earliest arrival does.
func (d *decision) drain() stop {
	for {
		l, s := d.nextLine()
		if d.next = l; l == nil {
			return s
		}
		d.turnTo(l)
		if s = d.decideLine(); s.runnable() {
			return s
		}
		l.stop = s
	}
}

// nextLine returns the line to decide. If there is none, it says whether any is stopped.
func (d *decision) nextLine() (next *Line, stopped stop) {
	for _, l := range d.loaded.Lines {
		if l.idle() {
			continue
		}
		if d.turnTo(l); l.stop == free && d.staysAside() {
			l.stop = aside
		}
		switch {
		case l.stop != free:
			stopped = blocked
		case l.wait.Kind.Holds():
			if next == nil || !next.wait.Kind.Holds() {
				next = l
			}
		case next == nil || !next.wait.Kind.Holds() && l.arrival() < next.arrival():
			next = l
		}
	}
	return next, stopped
}

// staysAside finds that a line cannot go on whatever the others do first: it is at a
// gap, or its first event has been deferred and the state still does not allow it.
func (d *decision) staysAside() bool {
	l := d.line
	if len(l.Page) == 0 {
		return l.Unread && d.m.staysPut(d.Row.State, &l.wait)
	}
	w := &l.Page[0]
	if len(d.loaded.Lines) == 1 || d.Row.Unseen || l.wait.Kind.Holds() || w.refused() || w.Skips > 0 {
		return false
	}
	outcome, _ := d.judgeHead(w)
	if outcome != Park && (outcome != Defer || w.DeferredAt == 0 || w.Verdict == Ignored) {
		return false
	}
	if !d.mustWait(w) {
		d.setAside(w, outcome)
	}
	return true
}

func (d *decision) decideLine() stop {
	l := d.line
	heldBack := !l.wait.Kind.Holds() && slices.ContainsFunc(d.loaded.Lines, func(o *Line) bool { return o.stop == blocked })
	switch {
	case (heldBack || l.Unread) && d.othersLease():
		return blocked
	case heldBack && l.Unread:
		return aside
	case len(l.Page) == 0:
		d.outgrown, d.e.wants.draining = true, d.e.wants.draining || !l.Unread
		return atLoad
	case heldBack:
		d.queue(&l.Page[0])
		return aside
	// Arrivals that fill the change are no reason to call a blocked head ready.
	case l.Page[0].arrived == nil && d.stop != blocked && d.full():
		return atCommit
	}
	return d.decideHead(&l.Page[0])
}

func (d *decision) decideHead(w *Waiter) stop {
	if d.Row.Unseen {
		d.waitForLookup(w)
		return blocked
	}
	if w.Seq == ByDeadline && !hasDeadline(d.Deadlines, &w.Identity) { // it was cancelled
		d.pop(d.line)
		return free
	}
	if d.mustWait(w) {
		return blocked
	}
	outcome, to := d.judgeHead(w)
	switch {
	case outcome == Park && !w.refused() && w.Skips == 0:
		return d.setAside(w, outcome)
	case d.Staged != StagedNothing:
		return atCommit // what is staged must not see a later event
	case outcome == DropDuplicate:
		d.Duplicates++
		d.pop(d.line)
		return free
	case w.refused():
		return d.reject(w, d.refusal(w), false)
	case w.Skips > 0:
		return d.reject(w, d.refusal(w), outcome > Park)
	case w.Verdict == Ignored && outcome > Park:
		outcome = Ignore
	}
	return d.act(w, outcome, to)
}

// judgeHead judges an event again, now that it is first: the entity may have passed
// it since it got in line.
func (d *decision) judgeHead(w *Waiter) (Outcome, string) {
	var prior sequence.Prior
	if w.Seq != ByDeadline {
		d.join(w.Seq)
	}
	if w.mayBeKnown(&d.src.Numbering) {
		prior = d.prior(w, nil)
	}
	return Judge(d.m, &d.Row, &d.src.Numbering, &w.Identity, prior, false)
}

func (d *decision) act(w *Waiter, outcome Outcome, to string) stop {
	state, event := d.Row.State, d.m.Table.CurrentEvent(w.Type)
	switch outcome {
	case Apply:
		return d.apply(w, to)
	case Ignore:
		d.consume(w, Ignored, state)
		return free
	case Defer:
		return d.setAside(w, outcome)
	case RejectConflict, RejectStale:
		w.Verdict = verdictOf(outcome)
		return d.reject(w, d.refusal(w), false)
	case RejectIllegal:
		return d.reject(w, Refusal{IllegalTransition, Forbidden(statemachine.Illegal, state, event)}, true)
	case HoldBelowFirst:
		d.hold(w, WaitBelowFirst, d.m.belowFirst(w.Seq))
	case HoldUnknownEvent:
		d.hold(w, WaitUnknownEvent, Forbidden(statemachine.UnknownEvent, state, event))
	case HoldUnknownState:
		d.hold(w, WaitUnknownEvent, Forbidden(statemachine.UnknownState, state, event))
	case HoldIllegal:
		d.hold(w, WaitIllegal, Forbidden(statemachine.Illegal, state, event))
	}
	return blocked
}

func (d *decision) apply(w *Waiter, to string) stop {
	if d.m.handles(w.Type) && !d.joinRun(w, &to) {
		if s := d.await(w, to, nil); s != free {
			return s
		}
		if r := d.e.call.Refusal; r != nil {
			d.endRejected(w, *r, true)
			return free
		}
		to = d.e.call.output.choice(to)
	}
	d.consume(w, Applied, to)
	return free
}

func (d *decision) reject(w *Waiter, r Refusal, isNext bool) stop {
	if d.compensates(w) {
		if s := d.await(w, d.Row.State, &r); s != free {
			return s
		}
	} else if w.Body == nil {
		return d.needBody(w)
	}
	d.endRejected(w, r, isNext)
	return free
}

// compensates says that the rejection hook is to run if w is rejected. It commits
// once for an event, however often that is tried again, and never for one below the
// floor, which may have taken effect before the import.
func (d *decision) compensates(w *Waiter) bool {
	return d.m.OnReject && !w.Compensated && w.Skips < 2 && (w.Seq < 0 || w.Seq > d.src.Floor)
}

func (d *decision) endRejected(w *Waiter, r Refusal, isNext bool) {
	w.Compensated = w.Compensated || d.compensates(w)
	isNext = isNext && w.Seq != ByDeadline // it has no number to use up
	if d.keepRejected(w, r, isNext); isNext {
		d.consume(w, Rejected, d.Row.State)
		return
	}
	if w.Wide != "" && w.arrived != nil {
		d.remember(w.Fingerprint)
	}
	d.pop(d.line)
}

func (d *decision) keepRejected(w *Waiter, r Refusal, hasStep bool) {
	if r.Reason == Conflict || r.Reason == Stale || r.Reason == IllegalTransition {
		d.violate(r.Reason, &w.Identity, r.Cause)
	}
	d.Rejections = append(d.Rejections, Rejection{
		Identity: w.Identity, Refusal: r, Arrival: w.Arrival, ResetAt: d.src.ResetAt, After: d.Row.Version, HasStep: hasStep,
		Compensated: w.Compensated, Body: w.Body,
	})
}

// after returns the position once w is consumed, and the number that it then bears.
func (d *decision) after(w *Waiter) (sequence.Position, sequence.Number) {
	if w.Seq == ByDeadline {
		return d.src.Position, sequence.None
	}
	at := d.m.Rules.Consume(d.src.Position, w.Seq)
	return at, at.Last
}

// consume gives the first event a step. That uses its number up, unless numbers only
// increase and it is rejected: an event that had no effect makes no other stale. Steps do
// not keep wide positions, so one that a retry could take back uses none up.
func (d *decision) consume(w *Waiter, outcome, to string) {
	l := d.line
	after, number := d.after(w)
	step := Step{
		Source: w.Source, Seq: number, Fingerprint: w.Fingerprint, Version: d.Row.Version + 1, Outcome: outcome, ByDeadline: w.Seq == ByDeadline,
		LeftFree: outcome == Rejected && d.m.increasing() || outcome == Ignored && w.Wide != "",
		At:       d.p.Now, Type: w.Type, From: d.Row.State, To: to,
	}
	if d.Steps = append(d.Steps, step); !step.LeftFree {
		d.src.Position, d.src.Wide = after, cmp.Or(w.Wide, d.src.Wide)
	}
	// An arrival that fills part of a gap leaves its clock running.
	if l.wait.Kind != "" && (w.arrived == nil || !l.wait.Kind.isGap()) && !l.holdsAnother(w) {
		l.wait = Wait{}
	}
	d.pop(l)
	d.moveTo(d.m, to, d.p.Now)
}
