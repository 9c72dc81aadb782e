package consumer

import (
	"fmt"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// drain gives the events in line their outcomes, in order, while it can.
func (t *turn) drain() stop {
	for len(t.line) > 0 {
		head := &t.line[0]
		// Arrivals that fill the turn are no reason to call a blocked head ready.
		if head.ev == nil && t.stop != blocked && t.full() {
			return atCommit
		}
		if s := t.judge(head); s != free {
			return s
		}
	}
	if t.beyond > 0 {
		t.reload, t.e.wants.longPage = true, true
		return atLoad
	}
	return free
}

// judge puts the first event in line to the sequence rules.
func (t *turn) judge(w *waiter) stop {
	if t.mustWait(w) {
		return blocked
	}
	switch verdict := t.place(w); {
	case verdict == sequence.Duplicate:
		t.duplicates++
		t.pop()
		return free
	case w.Doomed():
		return t.reject(w, t.refusal(w), false)
	case w.Verdict == store.Skipped, w.Verdict == store.Dropped:
		return t.reject(w, t.refusal(w), verdict == sequence.Next)
	case verdict == sequence.Conflict, verdict == sequence.Stale:
		w.Verdict = verdict.String()
		return t.reject(w, t.refusal(w), false)
	case verdict == sequence.BelowFirst:
		t.hold(w, store.WaitBelowFirst, t.belowFirst(w.Seq))
		return blocked
	case verdict != sequence.Next:
		t.waitForGap(w)
		return blocked
	}
	return t.move(w)
}

// place classifies an event in line. It is judged again here because the entity
// may have passed it since it was parked.
func (t *turn) place(w *waiter) sequence.Verdict {
	t.row.Position = t.m.sequence.Join(t.row.Position, w.Seq)
	at := t.row.Position
	var prior sequence.Prior
	if w.ev == nil && mayBePassed(&w.Park, at) || w.ev != nil && t.m.dense() && w.Seq <= at.Last {
		prior = t.prior(w.Identity, nil, true)
	}
	at.High = at.Last
	return t.m.sequence.Classify(at, w.Seq, prior)
}

func mayBePassed(p *store.Park, at sequence.Position) bool {
	return p.Seq <= at.Last || p.Doomed()
}

// move puts an event that is next to the machine, and then to its handler.
func (t *turn) move(w *waiter) stop {
	state := t.row.State
	to, verdict := t.m.table.Next(state, w.Type)
	if w.Verdict == store.Ignored {
		verdict = statemachine.Ignored
	}
	switch verdict {
	case statemachine.Legal:
		return t.apply(w, to)
	case statemachine.Ignored:
		t.consume(w, store.Ignored, state)
		return free
	case statemachine.UnknownEvent:
		t.hold(w, store.WaitUnknownEvent, fmt.Sprintf("the machine has no event %q", w.Type))
	case statemachine.UnknownState:
		t.hold(w, store.WaitUnknownEvent, fmt.Sprintf("the machine has no state %q", state))
	case statemachine.Illegal:
		cause := fmt.Sprintf("%q is not allowed in state %q", w.Type, state)
		if t.m.OnIllegal != config.Hold {
			return t.reject(w, Rejection{store.IllegalTransition, cause}, true)
		}
		t.hold(w, store.WaitIllegal, cause)
	}
	return blocked
}

func (t *turn) apply(w *waiter, to string) stop {
	if t.m.handlers[w.Type] != nil {
		if s := t.await(w, to, nil); s != free {
			return s
		}
		if r := t.e.call.rejection; r != nil {
			t.endRejected(w, *r, true)
			return free
		}
	}
	t.consume(w, store.Applied, to)
	return free
}

func (t *turn) reject(w *waiter, r Rejection, consumes bool) stop {
	if t.m.onReject != nil && w.Verdict != store.Dropped {
		if s := t.await(w, t.row.State, &r); s != free {
			return s
		}
	} else if w.Body == nil {
		return t.needBody(w)
	}
	t.endRejected(w, r, consumes)
	return free
}

func (t *turn) endRejected(w *waiter, r Rejection, consumes bool) {
	if consumes {
		t.keepRejected(w, r, t.row.Version+1)
		t.consume(w, store.Rejected, t.row.State)
		return
	}
	t.keepRejected(w, r, 0)
	t.pop()
}

func (t *turn) keepRejected(w *waiter, r Rejection, version int64) {
	if r.Reason == store.Conflict || r.Reason == store.Stale || r.Reason == store.IllegalTransition {
		t.violate(r.Reason, w.Identity, r.Cause)
	}
	t.note(store.FromRejected, w.Identity)
	t.change.Rejections = append(t.change.Rejections, store.Rejection{
		Identity: w.Identity, Arrival: w.Arrival, Version: version, Reason: r.Reason, Cause: r.Cause, Body: w.Body,
	})
}

// consume uses up the first event's number.
func (t *turn) consume(w *waiter, outcome, to string) {
	step := store.Step{Identity: w.Identity, From: t.row.State, To: to, Outcome: outcome, Version: t.row.Version + 1}
	t.note(store.FromHistory, w.Identity)
	t.row.Position, t.row.State = t.m.sequence.Consume(t.row.Position, w.Seq), to
	step.Seq = t.row.Last
	t.change.History = append(t.change.History, step)
	// An arrival that fills part of a gap leaves its clock running.
	if (w.ev == nil || !isGap(t.wait.Kind)) && !t.holdsAnother(w) {
		t.wait = store.Wait{}
	}
	t.pop()
}

// await returns free once w's call has ended well and is part of the change. It
// starts the call if there is none, but never before the entity's earlier events
// are committed. A call that has ended serves for as long as the entity's
// version stands, so a commit that must be redone does not repeat it.
func (t *turn) await(w *waiter, to string, rejection *Rejection) stop {
	c := t.e.call
	switch {
	case t.advanced || t.used:
		return atCommit
	case c.is(running), c.is(queued) && c.isFor(&t.row, w):
		return atCall
	case w.Body == nil:
		return t.needBody(w)
	case !c.isFor(&t.row, w):
		c = t.newCall(w, to, rejection)
	}
	if !c.is(done) {
		t.p.requestCall(c)
		return atCall
	}
	t.used = true
	if c.err != nil {
		t.waitAfterFailure(w, c.err)
		return blocked
	}
	t.change.Ops = c.ops
	return free
}

func (t *turn) needBody(w *waiter) stop {
	t.reload, t.e.wants.body, t.e.wants.bodySize = true, new(w.Slot), w.size
	return atLoad
}

// refusal explains a waiter's verdict.
func (t *turn) refusal(w *waiter) Rejection {
	switch {
	case w.Verdict == store.Skipped, w.Verdict == store.Dropped:
		return Rejection{store.Skipped, "an operator gave up on it"}
	case w.Verdict == store.Conflict:
		return Rejection{store.Conflict, fmt.Sprintf("number %d belongs to a different event", w.Seq)}
	case t.m.dense():
		return Rejection{store.Stale, fmt.Sprintf("number %d was skipped", w.Seq)}
	}
	return Rejection{store.Stale, fmt.Sprintf("number %d arrived after %d", w.Seq, t.row.High)}
}

func (t *turn) belowFirst(n sequence.Number) string {
	return fmt.Sprintf("number %d is below the machine's first, %d; if the producer starts lower, change sequence.first",
		n, t.m.sequence.First)
}
