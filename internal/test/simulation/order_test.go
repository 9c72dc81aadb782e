package simulation

import (
	"slices"

	"github.com/inorder/inorder/sequence"
)

// count is the model of one source's numbering.
type count struct {
	// last is 0 before the first number. No event at or below floor may be consumed,
	// and those at or below forgiven may be dropped.
	last, floor, forgiven int64
	// joining says that it starts at the next number seen.
	joining   bool
	numbering int
	skipped   []span
}

func (l *ledger) of(source string) *count {
	if l.counts[source] == nil {
		l.counts[source] = &count{floor: -1, forgiven: -1}
	}
	return l.counts[source]
}

// join starts an unknown numbering at n, once the store has done so.
func (r *review) join(n number) {
	if c := r.of(n.source); c.joining && !r.now.joining(n.source) {
		if c.joining = false; r.mode == sequence.Dense && n.seq > 1 {
			c.last, c.forgiven = n.seq-1, max(c.forgiven, n.seq-1)
		}
	}
}

// requireTurn checks that no other event should have come first.
func (r *review) requireTurn(s step) {
	e, c := s.event, r.of(s.source)
	switch {
	case s.source != e.source:
		r.refuse("order", "%v is consumed for source %q", e, s.source)
	case r.unseen || r.by.role != committing:
		r.refuse("order", "%v is consumed out of the blue", e)
	case r.mode != sequence.Increasing && s.seq != c.last+1:
		r.refuse("order", "%v is consumed as %d, after %d", e, s.seq, c.last)
	case r.mode != sequence.Arrival && (s.seq != e.seq || s.seq < c.last || s.seq <= c.floor):
		r.refuse("order", "%v is consumed as %d, after %d and with the floor at %d", e, s.seq, c.last, c.floor)
	case r.mode == sequence.Increasing && r.hasTwin(e):
		r.refuse("order", "%v is consumed after its twin", e)
	}
	if r.mode == sequence.Dense || c.numbering > 0 {
		return
	}
	highest := int64(0)
	for _, earlier := range r.broker.logs[r.door.homeOf(e.source)] {
		o := earlier.event
		if o == e {
			return
		}
		if o == nil || o.door != r.door || o.source != e.source || r.mayPass(e, o) {
			continue
		}
		inOrder := r.mode == sequence.Arrival || highest <= o.seq && o.seq <= e.seq
		if highest = max(highest, o.seq); inOrder && !r.decided(o) && !r.now.refused(o) {
			r.refuse("order", "%v overtakes %v", e, o)
		}
	}
}

// mayPass says that o is deferred, and has no number to keep e behind it. Whether it
// still is, once it is parked, is for requirePrecedence to say.
func (r *review) mayPass(e, o *event) bool {
	apart := o.typ != e.typ || r.renames && slices.ContainsFunc(r.parked, func(k kept) bool { return k.event == e && k.skips > 0 }) // each name's line is skipped by itself
	passes := r.mode == sequence.Arrival && r.defers && apart && (r.isParked(o) || r.isDeferred(r.by.release, r.state, o))
	if passes && !r.decided(o) {
		r.saw("a deferred event is passed")
	}
	return passes
}

// rival finds a step of this numbering that has used up e's number.
func (r *review) rival(e *event, is func(entry) bool) bool {
	return slices.ContainsFunc(r.history, func(s entry) bool {
		return s.source == e.source && s.numbering == r.of(e.source).numbering && s.event != nil && s.event != e && s.seq == e.seq && is(s)
	})
}

func (r *review) hasTwin(e *event) bool {
	return r.anonymous && r.rival(e, func(s entry) bool { return s.typ == e.typ && s.outcome != "rejected" })
}

func (r *review) requireRefusable(k kept) {
	e, c, allowed := k.event, r.of(k.event.source), false
	waitingRival := func(o kept) bool { return o.event != e && o.event.number == e.number }
	switch r.saw(k.reason + " in " + string(r.mode)); {
	case r.mode == sequence.Increasing && k.reason == "stale":
		allowed = e.seq < c.last
	case r.mode == sequence.Increasing:
		allowed = r.hasTwin(e)
	case r.mode == sequence.Dense && k.reason == "stale":
		allowed = e.seq <= c.last && e.seq <= c.forgiven || slices.ContainsFunc(c.skipped, func(s span) bool { return s.has(e.number) })
	case r.mode == sequence.Dense:
		allowed = r.rival(e, func(entry) bool { return true }) || slices.ContainsFunc(slices.Concat(r.parked, r.now.parked), waitingRival) ||
			slices.ContainsFunc(r.now.steps, func(s step) bool { return s.version > r.version && s.event != e && number{s.source, s.seq} == e.number })
	}
	if !allowed {
		r.refuse("verdict", "%v is no %s after %d", e, k.reason, c.last)
	}
}
