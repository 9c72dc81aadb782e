package simulation

import (
	"math"
	"slices"
	"time"

	"github.com/inorder/inorder/sequence"
)

// holds says that it stops all of its entity's lines.
func (t wait) holds() bool {
	return slices.Contains([]string{"retry", "hold", "unknown_event", "illegal_transition", "below_first"}, t.kind)
}

func (w *world) isDeferred(r release, state string, e *event) bool {
	return w.verdicts(r, state, e)[0] == "waits:deferred"
}

func (w *world) atGap(l *ledger, k kept) bool {
	return w.mode == sequence.Dense && !k.isRefusal() && k.event.seq > l.of(k.event.source).last+1
}

// heads returns the first stored event of each line that the write has yet to deal with.
func (r *review) heads() (heads []kept) {
	for _, k := range r.parked {
		if (len(heads) == 0 || heads[len(heads)-1].line != k.line) && !slices.Contains(r.gone, k.event) {
			heads = append(heads, k)
		}
	}
	return heads
}

// canGoOn says that a line's first event awaits neither a number nor a state. It errs
// towards no: a copy or a refusal may leave its line without a trace.
func (r *review) canGoOn(k kept) bool {
	e := k.event
	return !r.unseen && !r.decided(e) && !k.isRefusal() && !r.isOver(e) && !r.atGap(r.ledger, k) && !r.isDeferred(newRelease, r.state, e)
}

// requirePrecedence checks that no other line held the entity back, or could have gone on
// with an earlier arrival.
func (r *review) requirePrecedence(e *event) {
	own := kept{line: line{source: e.source}, arrival: math.MaxInt64}
	if i := slices.IndexFunc(r.parked, func(k kept) bool { return k.event == e }); i >= 0 {
		own = r.parked[i]
	} else if e.isRaised() || r.defers && r.mode == sequence.Arrival {
		own.line.apart = e.typ
	}
	for _, k := range r.heads() {
		first := slices.IndexFunc(r.parked, func(o kept) bool { return o.line == k.line })
		stays := r.parked[first].is(k) && slices.ContainsFunc(r.now.parked, k.is) // or else the hold was another event's
		switch {
		case k.line == own.line, r.waitOf(own.line).holds(), !r.canGoOn(k):
		case stays && r.waitOf(k.line).holds() && r.now.waitOf(k.line).holds():
			r.refuse("order", "%v is consumed while %v holds the entity", e, k)
		case k.arrival < own.arrival && !r.displaced(k):
			r.refuse("order", "%v is consumed before %v, which arrived earlier and could go on", e, k)
		}
	}
}

// displaced says that an arrival may have got in front of k in its line.
func (r *review) displaced(k kept) bool {
	fresh := func(e *event) bool {
		return e != nil && e.source == k.event.source && e.seq <= k.event.seq && !r.durable(e)
	}
	return r.mode != sequence.Arrival && (slices.ContainsFunc(slices.Concat(r.now.parked, r.now.rejected), func(o kept) bool { return fresh(o.event) }) ||
		slices.ContainsFunc(r.now.steps, func(s step) bool { return s.version > r.version && fresh(s.event) }))
}

// requireTimers checks that no parked event can be forgotten: its line has a wait that counts
// it, and if it can go on, a consumer is at work on the entity or about to be, or that is held.
func (r *review) requireTimers() {
	lengths, attended, now := map[line]int64{}, false, time.Now().UnixMicro()
	for _, k := range r.parked {
		lengths[k.line]++
	}
	for _, t := range r.waits {
		// A commit that raced cannot know whether anything is parked, and leaves that to the next.
		if n := lengths[t.line]; t.counted != n || n == 0 && t.kind != "ready" || t.line != (line{}) && !r.others {
			r.refuse("forgotten", "%d events are parked for %v, and others is %t", n, t, r.others)
		}
		attended = attended || t.holds() || t.wakeAt > 0 && (t.owner != 0 || t.wakeAt <= now)
	}
	if r.waiting != (r.waitOf(line{}).kind != "") {
		r.refuse("forgotten", "waiting is %t, with %v", r.waiting, r.waits)
	}
	for _, k := range r.heads() {
		if t := r.waitOf(k.line); t.kind == "" || !attended && (t.kind == "queued" || r.canGoOn(k)) {
			r.refuse("forgotten", "no timer stands for %v: %v", k, r.waits)
		}
	}
}

// followDeferrals checks that a deferred event times out, and is given up on, only in due time.
func (r *review) followDeferrals() {
	for _, k := range r.heads() {
		t, due := r.waitOf(k.line), k.event.written.Add(gapTimeout).UnixMicro()
		if t.kind == "deferred_timeout" && (k.deferredAt == 0 || t.overdueAt < due || t.overdueAt > time.Now().UnixMicro()) {
			r.refuse("defer", "%v, deferred at %d, has timed out: %v", k, k.deferredAt, t)
		}
		if !slices.ContainsFunc(r.now.parked, func(o kept) bool { return o.is(k) && o.skips > k.skips }) || !r.timedOut(k.line.source) {
			continue
		}
		if r.givenUp[k.event] = true; t.kind != "deferred_timeout" || !r.isDeferred(r.by.release, r.state, k.event) {
			r.refuse("defer", "%v is given up on in state %s: %v", k, r.state, t)
		}
		if i := slices.IndexFunc(r.heads(), func(o kept) bool { return o.skips == 0 && r.canGoOn(o) }); i >= 0 {
			r.refuse("defer", "%v is given up on, though %v may yet free it", k, r.heads()[i])
		}
		r.requireRead("defer", t.overdueAt, func(*event) bool { return true })
		r.saw("a deferred event skipped by its timeout")
	}
}

// excuse returns why a line may go on waiting once all faults have ended, or "".
func (w *world) excuse(d *door, l *ledger, t wait) string {
	i := slices.IndexFunc(l.parked, func(k kept) bool { return k.line == t.line })
	if i < 0 {
		return ""
	}
	head, kind, held := l.parked[i].event, t.kind, slices.ContainsFunc(l.waits, wait.holds)
	if w.upgrades && kind == "unknown_event" { // where both releases hold it, the last to look names the wait
		kind = "illegal_transition"
	}
	var excused bool
	switch {
	case kind == "queued":
		excused = held
	case l.unseen:
		kind, excused = "lookup", d.unknowable && kind == "retry"
	case l.isOver(head):
	case w.mode == sequence.Dense && head.seq == 0:
		excused = kind == "below_first"
	case w.atGap(l, l.parked[i]):
		sourceHeld := slices.ContainsFunc(l.waits, func(o wait) bool { return o.source == t.source && o.holds() })
		if excused = kind == "gap_timeout" && (!w.skipsGaps || sourceHeld); excused {
			w.requireOffered(d, span{head.source, l.of(head.source).last + 1, head.seq - 1})
		}
	case kind == "hold": // whatever the state has become, only an operator ends that
		excused = slices.ContainsFunc(l.parked, func(k kept) bool { return k.line == t.line && k.event.isHeld() })
	case kind == "deferred_timeout":
		excused = held || !w.skipsGaps && w.isDeferred(newRelease, l.state, head)
	default:
		excused = t.holds() && slices.Contains(w.verdicts(newRelease, l.state, head), "waits:"+kind)
	}
	if !excused {
		return ""
	}
	return kind
}
