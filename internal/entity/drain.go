package entity

import (
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// drain gives the events in line their outcomes, in order, while it can.
func (d *decision) drain() stop {
	for len(d.line) > 0 {
		head := &d.line[0]
		// Arrivals that fill the change are no reason to call a blocked head ready.
		if head.arrived == nil && d.stop != blocked && d.full() {
			return atCommit
		}
		if s := d.decideHead(head); s != free {
			return s
		}
	}
	if d.beyond > 0 {
		d.outgrown, d.e.wants.draining = true, true
		return atLoad
	}
	return free
}

func (d *decision) decideHead(w *Waiter) stop {
	if d.Row.Unseen {
		d.waitForLookup(w)
		return blocked
	}
	if d.mustWait(w) {
		return blocked
	}
	outcome, to := d.judgeHead(w)
	switch {
	case outcome == Park && !w.refused() && w.Skips == 0:
		d.waitForGap(w)
		return blocked
	case d.Staged != StagedNothing:
		return atCommit // what is staged must not see a later event
	case outcome == DropDuplicate:
		d.Duplicates++
		d.pop()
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
	d.Row.join(d.m, w.Seq)
	var prior sequence.Prior
	if w.mayBeKnown(&d.Row) {
		prior = d.prior(w, nil)
	}
	return Judge(d.m, &d.Row, &w.Identity, prior, false)
}

func (d *decision) act(w *Waiter, outcome Outcome, to string) stop {
	state := d.Row.State
	switch outcome {
	case Apply:
		return d.apply(w, to)
	case Ignore:
		d.consume(w, Ignored, state)
		return free
	case RejectConflict, RejectStale:
		w.Verdict = verdictOf(outcome)
		return d.reject(w, d.refusal(w), false)
	case RejectIllegal:
		return d.reject(w, Refusal{IllegalTransition, Forbidden(statemachine.Illegal, state, w.Type)}, true)
	case HoldBelowFirst:
		d.hold(w, WaitBelowFirst, d.m.belowFirst(w.Seq))
	case HoldUnknownEvent:
		d.hold(w, WaitUnknownEvent, Forbidden(statemachine.UnknownEvent, state, w.Type))
	case HoldUnknownState:
		d.hold(w, WaitUnknownEvent, Forbidden(statemachine.UnknownState, state, w.Type))
	case HoldIllegal:
		d.hold(w, WaitIllegal, Forbidden(statemachine.Illegal, state, w.Type))
	}
	return blocked
}

func (d *decision) apply(w *Waiter, to string) stop {
	if d.m.Handled[w.Type] && !d.joinRun(w, to) {
		if s := d.await(w, to, nil); s != free {
			return s
		}
		if r := d.e.call.Refusal; r != nil {
			d.endRejected(w, *r, true)
			return free
		}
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
	return d.m.OnReject && !w.Compensated && w.Skips < 2 && (w.Seq == sequence.None || w.Seq > d.Row.Floor)
}

func (d *decision) endRejected(w *Waiter, r Refusal, isNext bool) {
	w.Compensated = w.Compensated || d.compensates(w)
	if d.keepRejected(w, r, isNext); isNext {
		d.consume(w, Rejected, d.Row.State)
	} else {
		d.pop()
	}
}

func (d *decision) keepRejected(w *Waiter, r Refusal, hasStep bool) {
	if r.Reason == Conflict || r.Reason == Stale || r.Reason == IllegalTransition {
		d.violate(r.Reason, &w.Identity, r.Cause)
	}
	d.Rejections = append(d.Rejections, Rejection{
		Identity: w.Identity, Refusal: r, Arrival: w.Arrival, After: d.Row.Version, HasStep: hasStep,
		Compensated: w.Compensated, Body: w.Body,
	})
}

// consume gives the first event a step. That uses its number up, unless numbers only
// increase and it is rejected: an event that had no effect makes no other stale.
func (d *decision) consume(w *Waiter, outcome, to string) {
	after := d.m.Rules.Consume(d.Row.Position, w.Seq)
	step := Step{
		Seq: after.Last, Fingerprint: w.Fingerprint, Version: d.Row.Version + 1, Outcome: outcome,
		LeftFree: outcome == Rejected && d.m.increasing(), At: d.p.Now, Type: w.Type, From: d.Row.State, To: to,
	}
	if d.Steps = append(d.Steps, step); !step.LeftFree {
		d.Row.Position, d.Row.State = after, to
	}
	// An arrival that fills part of a gap leaves its clock running.
	if (w.arrived == nil || !d.wait.Kind.isGap()) && !d.holdsAnother(w) {
		d.wait = Wait{}
	}
	d.pop()
}

// await returns free once w's call has ended well and is part of the change. It
// asks for the call if there is none, but never before the entity's earlier events
// are committed, nor for a stored event before this process has the lease. A call
// that has ended serves any equal one, so a commit that is redone does not repeat it.
func (d *decision) await(w *Waiter, to string, refusal *Refusal) stop {
	c := &d.e.call
	wanted := purpose{kind: Handle, version: d.Row.Version, state: d.Row.State, seq: w.Seq, fingerprint: w.Fingerprint, compensate: d.compensates(w)}
	if refusal != nil {
		wanted.kind, wanted.reason = Compensate, refusal.Reason
	}
	switch equal := c.purpose == wanted; {
	case d.advanced() || d.callUsed:
		return atCommit
	case c.phase == running, equal && c.phase == asked:
		return atCall
	case !equal && w.arrived == nil && d.loaded.Wait.Owner != d.p.Owner:
		return atCommit
	case w.Body == nil:
		return d.needBody(w)
	case !equal:
		d.ask(wanted, w, to, refusal)
		return atCall
	}
	if d.callUsed, d.Failure = true, c.err; c.err != nil {
		d.waitAfterFailure(w, c.err)
		return blocked
	}
	d.Staged = c.staged
	return free
}

func (d *decision) ask(p purpose, w *Waiter, to string, refusal *Refusal) {
	c := &d.e.call
	*c = call{purpose: p, phase: asked, Task: d.task(p.kind, w, to)}
	if c.Refusal = refusal; d.retries(w) {
		c.Attempt += int(d.wait.Attempts)
	}
}

func (d *decision) task(kind CallKind, w *Waiter, to string) Task {
	return Task{
		Kind: kind, Identity: w.Identity, Body: w.Body, Number: d.m.Rules.Consume(d.Row.Position, w.Seq).Last,
		From: d.Row.State, To: to, Attempt: 1, ResetAt: d.Row.ResetAt, Arrived: w.arrived, Size: w.Size,
	}
}

func (d *decision) needBody(w *Waiter) stop {
	d.outgrown, d.e.wants.body, d.e.wants.bodySize = true, new(w.Slot), w.Size
	return atLoad
}
