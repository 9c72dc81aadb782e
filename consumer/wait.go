package consumer

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// leaseTime is how long other consumers leave an entity to the one draining it.
const leaseTime = 4 * time.Second

func isGap(kind store.WaitKind) bool { return kind == store.WaitGap || kind == store.WaitOverdue }

func (t *turn) mine() bool { return t.wait.Owner == t.p.owner }

func (v *view) waitsOn(w *waiter) bool {
	return v.wait.Head == w.Fingerprint && v.wait.HeadSeq == w.Seq
}

// holdsAnother says that w has got in front of an event that its handler held.
// Only an operator may end that wait, so w borrows just its timer.
func (v *view) holdsAnother(w *waiter) bool { return v.wait.Kind == store.WaitHold && !v.waitsOn(w) }

// mustWait says that the first event is not this process's to try now.
func (t *turn) mustWait(w *waiter) bool {
	if t.waitsOn(w) {
		switch t.wait.Kind {
		case store.WaitHold:
			t.wait.Owner, t.wait.WakeAt = 0, 0
			return true
		case store.WaitRetry:
			return !t.mine()
		}
	}
	return w.ev == nil && t.wait.Owner != 0 && !t.mine() && t.wait.WakeAt > t.p.micros
}

// waitOn makes the wait one of the given kind for w, and reports whether it is new.
func (t *turn) waitOn(w *waiter, kind store.WaitKind) bool {
	if t.wait.Kind == kind && t.waitsOn(w) {
		return false
	}
	t.strict = t.strict || kind != store.WaitReady
	t.wait = store.Wait{Kind: kind, Head: w.Fingerprint, HeadSeq: w.Seq, HeadType: w.Type, Since: t.p.micros}
	return true
}

// hold stops the entity until the machine changes or an operator acts.
func (t *turn) hold(w *waiter, kind store.WaitKind, cause string) {
	if t.waitOn(w, kind) && kind != store.WaitBelowFirst { // that one was counted as it arrived
		t.violate(string(kind), w.Identity, cause)
	}
	t.wait.Cause, t.wait.Rules, t.wait.Owner, t.wait.WakeAt = cause, t.m.rules, 0, 0
}

func (t *turn) waitAfterFailure(w *waiter, err error) {
	_, held := errors.AsType[holdError](err)
	if t.holdsAnother(w) && (!held || w.Doomed()) {
		t.strict = true
		t.retryLater(errors.New(t.wait.Cause))
		return
	}
	if held {
		t.waitOn(w, store.WaitHold)
		t.wait.Cause = err.Error()
		return
	}
	t.waitOn(w, store.WaitRetry)
	t.retryLater(err)
}

func (t *turn) retryLater(err error) {
	t.wait.Attempts++
	delay := backoff(int(t.wait.Attempts), t.p.cfg.RetryMin, t.p.cfg.RetryMax).Microseconds()
	// Events that failed together spread out over the last quarter of the delay.
	spread := int64((uint64(t.wait.Head) + uint64(crc32.ChecksumIEEE([]byte(t.e.key)))) % uint64(delay/4+1))
	t.wait.Cause, t.wait.Owner, t.wait.WakeAt = err.Error(), 0, t.p.micros+delay-spread
}

// lease keeps other consumers off stored events that this one is draining, and
// has one of them take over should it die.
func (t *turn) lease() {
	switch {
	case t.stop == atHook, t.wait.Kind == store.WaitHold:
	case t.wait.Kind == store.WaitGap && len(t.line) > 0 && t.line[0].ev != nil && t.carriesLine():
	case len(t.line) == 0:
		t.wait = store.Wait{Kind: store.WaitReady, Since: t.p.micros}
	case t.wait.Kind != store.WaitRetry || !t.waitsOn(&t.line[0]):
		t.waitOn(&t.line[0], store.WaitReady)
	}
	if !t.mine() || t.wait.WakeAt < t.p.micros+leaseTime.Microseconds()/2 {
		t.wait.Owner, t.wait.WakeAt = t.p.owner, t.p.micros+leaseTime.Microseconds()
	}
}

func (t *turn) waitForGap(w *waiter) {
	if !isGap(t.wait.Kind) {
		t.wait = store.Wait{Kind: store.WaitGap, Since: w.At}
	}
	t.wait.Head, t.wait.HeadSeq, t.wait.HeadType, t.wait.Rules = w.Fingerprint, w.Seq, w.Type, t.m.rules
}

// timeGap sets the timer of an entity that a gap blocks, or acts on it: the
// timeout is counted once, the hook is asked until it answers, and then the gap
// is overdue.
func (t *turn) timeGap() stop {
	w := &t.wait
	deadline := w.Since + t.m.Sequence.GapTimeout.Microseconds()
	switch {
	case !isGap(w.Kind), w.Owner != 0 && !t.mine():
		return blocked
	case w.Kind == store.WaitOverdue:
		w.Owner, w.WakeAt = 0, 0
		return blocked
	case w.Attempts == 0 && (!t.mine() || t.p.micros < deadline):
		w.Owner, w.WakeAt = 0, deadline
		return blocked
	case !t.mine():
		return blocked
	}
	gap := Gap{Machine: t.m.Name, Key: t.e.key, From: t.m.sequence.Expected(t.row.Position), To: w.HeadSeq - 1}
	if w.Attempts == 0 {
		w.Attempts = 1
		t.violate(store.GapTimeout, store.Identity{Seq: gap.From},
			span(gap.From, gap.To)+" did not arrive within "+t.m.Sequence.GapTimeout.String())
	}
	if t.m.onGap != nil {
		switch c := t.e.call; {
		case c.active(), t.used, t.admitted < len(t.e.queue) && (t.reload || t.full() || t.advanced):
			return atHook
		case c == nil || c.gap == nil:
			t.p.requestCall(&call{entity: t.e, gap: &gap})
			return atHook
		case c.err != nil:
			t.used = true
			t.retryLater(c.err)
			return blocked
		}
		// What the hook had sent again must be read before anything is skipped.
		t.used, deadline = true, t.p.micros
	}
	w.Kind, w.Cause, w.OverdueAt, w.Owner, w.WakeAt = store.WaitOverdue, "", deadline, 0, 0
	return blocked
}
