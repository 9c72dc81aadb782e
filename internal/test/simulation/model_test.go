package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// ledger is the model of one entity. Timing decides which of two rivals wins and
// when an operator acts, so it does not predict the history: it follows it, write
// by write, and refuses whatever the documented rules do not allow.
type ledger struct {
	state string
	// last is 0 before the first number. No event at or below floor may be consumed,
	// and those at or below forgiven may be dropped.
	last, floor, forgiven int64
	// joining says that its numbering starts at the next number seen.
	unseen, joining bool
	numbering       int
	history         []entry
	skipped         []span
	compensated     map[*event]bool
	// holding is what the store had after the latest write.
	holding
}

// entry is a step as the model keeps it, pruned or not.
type entry struct {
	step
	numbering  int
	lastBefore int64
	pruned     bool
}

func newLedger(unseen bool) *ledger {
	return &ledger{state: initial, floor: -1, forgiven: -1, unseen: unseen, compensated: map[*event]bool{}}
}

func (l *ledger) clone() *ledger {
	c := *l
	c.history, c.skipped, c.compensated = slices.Clone(l.history), slices.Clone(l.skipped), maps.Clone(l.compensated)
	return &c
}

func (l *ledger) consumed(e *event) bool {
	return slices.ContainsFunc(l.history, func(s entry) bool { return s.event == e })
}

func (l *ledger) decided(e *event) bool {
	return e.seq <= l.forgiven || l.consumed(e) || slices.ContainsFunc(l.rejected, func(r kept) bool { return r.event == e })
}

func (l *ledger) durable(e *event) bool { return l.decided(e) || l.isParked(e) }

// writer is who has written to the store.
type writer struct {
	role    role
	release release
}

type role string

const (
	committing role = "commit"
	repairing  role = "repair"
	importing  role = "import"
	pruning    role = "prune"
	moving     role = "transition"
)

// review is the check of one write to one entity.
type review struct {
	*world
	*ledger
	door *door
	by   writer
	now  holding
	// owed are the effects that must have committed with it.
	owed []effect
}

func (r *review) refuse(kind, format string, args ...any) {
	r.fail("%s: %s, by a %s: %s", kind, r.door.key, r.by.role, fmt.Sprintf(format, args...))
}

func (r *review) run() {
	r.followRemovals()
	r.followStanding()
	r.followReset()
	r.followSkips()
	fresh := slices.DeleteFunc(slices.Clone(r.now.rejected), func(k kept) bool { return slices.Contains(r.rejected, k) })
	slices.SortStableFunc(fresh, func(a, b kept) int { return cmp.Compare(a.after, b.after) })
	for _, s := range r.now.steps {
		if s.version <= r.version {
			continue
		}
		reason := ""
		for ; len(fresh) > 0 && fresh[0].after < s.version; fresh = fresh[1:] {
			if r.followRejection(fresh[0]); fresh[0].hasStep && fresh[0].event == s.event {
				reason = fresh[0].reason
			}
		}
		r.followStep(s, reason)
	}
	r.join(r.now.seq + 1)
	for _, k := range fresh {
		r.followRejection(k)
	}
	for _, k := range r.now.parked {
		if k.isRefusal() && !slices.Contains(r.parked, k) {
			r.requireRefusable(k)
		}
	}
	was := r.holding
	r.holding, r.door.furthest = r.now, max(r.door.furthest, r.last)
	r.requireAgreement(was)
}

// join starts an unknown numbering at n, once the store has done so.
func (r *review) join(n int64) {
	if r.joining && !r.now.joining {
		if r.joining = false; r.mode == sequence.Dense && n > 1 {
			r.last, r.forgiven = n-1, max(r.forgiven, n-1)
		}
	}
}

func (r *review) followStep(s step, reason string) {
	if s.from != r.state {
		r.refuse("state", "%v starts from %s, not %s", s, s.from, r.state)
	}
	to, verdict := r.state, cmp.Or(reason, s.outcome)
	if s.outcome == "applied" {
		to = moves[move{r.state, s.typ}]
	}
	if s.to != to {
		r.refuse("state", "%v leads to %s, not %q", s, s.to, to)
	}
	if s.event != nil {
		r.join(s.seq)
	}
	next := entry{step: s, numbering: r.numbering, lastBefore: r.last}
	if e := s.event; e == nil {
		r.owed = append(r.owed, effect{s.version, "moved " + s.typ})
	} else {
		r.requireTurn(s)
		r.requireVerdict(e, verdict)
		if verdict == "applied" && handled[e.typ] {
			r.owed = append(r.owed, effect{s.version, "handled " + e.name})
		}
		if r.mode != sequence.Increasing || s.outcome != "rejected" {
			r.last = s.seq
		}
		r.saw(verdict + " in " + string(r.mode))
	}
	r.state, r.history = to, append(r.history, next)
}

func (r *review) requireVerdict(e *event, verdict string) {
	earlier := slices.IndexFunc(r.history, func(s entry) bool { return s.event == e })
	switch {
	case earlier >= 0 && r.history[earlier].numbering < r.numbering && verdict == "ignored":
		r.saw("an overtaker keeps its number")
	case earlier >= 0:
		r.refuse("twice", "%v is consumed again", e)
	case verdict != "skipped" && !slices.Contains(r.verdicts(r.by.release, r.state, e), verdict):
		r.refuse("verdict", "%v in state %s: %s", e, r.state, verdict)
	}
}

// requireTurn checks that no other event should have come first.
func (r *review) requireTurn(s step) {
	e := s.event
	switch {
	case r.unseen || r.by.role != committing:
		r.refuse("order", "%v is consumed out of the blue", e)
	case r.mode != sequence.Increasing && s.seq != r.last+1:
		r.refuse("order", "%v is consumed as %d, after %d", e, s.seq, r.last)
	case r.mode != sequence.Arrival && (s.seq != e.seq || s.seq < r.last || s.seq <= r.floor):
		r.refuse("order", "%v is consumed as %d, after %d and with the floor at %d", e, s.seq, r.last, r.floor)
	case r.mode == sequence.Increasing && r.hasTwin(e):
		r.refuse("order", "%v is consumed after its twin", e)
	}
	if r.mode == sequence.Dense || r.numbering > 0 {
		return
	}
	highest := int64(0)
	for _, earlier := range r.broker.logs[r.door.home] {
		o := earlier.event
		if o == e {
			return
		}
		if o == nil || o.door != r.door {
			continue
		}
		inOrder := r.mode == sequence.Arrival || highest <= o.seq && o.seq <= e.seq
		if highest = max(highest, o.seq); inOrder && !r.decided(o) && !r.now.refused(o) {
			r.refuse("order", "%v overtakes %v", e, o)
		}
	}
}

// rival finds a step of this numbering that has used up e's number.
func (r *review) rival(e *event, is func(entry) bool) bool {
	return slices.ContainsFunc(r.history, func(s entry) bool {
		return s.numbering == r.numbering && s.event != nil && s.event != e && s.seq == e.seq && is(s)
	})
}

func (r *review) hasTwin(e *event) bool {
	return r.anonymous && r.rival(e, func(s entry) bool { return s.typ == e.typ && s.outcome != "rejected" })
}

func (r *review) followRejection(k kept) {
	e := k.event
	switch refusal := k.isRefusal(); {
	case refusal && !r.refused(e):
		r.requireRefusable(k)
	case k.reason == "skipped" && r.door.skips == 0:
		r.refuse("verdict", "%v is skipped, and nobody asked for that", e)
	case !refusal && k.reason != "skipped" && !k.hasStep:
		r.refuse("verdict", "%v is rejected as %s with no step", e, k.reason)
	}
	if r.consumed(e) {
		r.refuse("twice", "%v was consumed, and is now rejected as %s", e, k.reason)
	}
	compensation := effect{k.after + 1, "compensated " + e.name + " for " + k.reason}
	passed := k.reason == "skipped" && r.door.skips > 1 && !slices.Contains(r.now.effects, compensation)
	if e.seq <= r.floor {
		r.saw("a return below the floor")
	} else if r.compensates && !r.compensated[e] && !passed {
		r.owed, r.compensated[e] = append(r.owed, compensation), true
		r.saw("compensation for " + k.reason)
	}
}

func (r *review) requireRefusable(k kept) {
	e, allowed := k.event, false
	waitingRival := func(o kept) bool { return o.event != e && o.event.seq == e.seq }
	switch r.saw(k.reason + " in " + string(r.mode)); {
	case r.mode == sequence.Increasing && k.reason == "stale":
		allowed = e.seq < r.last
	case r.mode == sequence.Increasing:
		allowed = r.hasTwin(e)
	case r.mode == sequence.Dense && k.reason == "stale":
		allowed = e.seq <= r.last && e.seq <= r.forgiven || slices.ContainsFunc(r.skipped, func(s span) bool { return s.has(e.seq) })
	case r.mode == sequence.Dense:
		allowed = r.rival(e, func(entry) bool { return true }) || slices.ContainsFunc(slices.Concat(r.parked, r.now.parked), waitingRival) ||
			slices.ContainsFunc(r.now.steps, func(s step) bool { return s.version > r.version && s.event != e && s.seq == e.seq })
	}
	if !allowed {
		r.refuse("verdict", "%v is no %s after %d", e, k.reason, r.last)
	}
}

// anyVersion marks the effect of a pure handler, which commits with the rest of its run.
const anyVersion = -1

// requireAgreement compares the store with the model, now that it has followed the write.
func (r *review) requireAgreement(was holding) {
	now := &r.now
	if !slices.EqualFunc(now.effects, r.owed, func(got, want effect) bool { return got == want || got == effect{anyVersion, want.what} }) {
		r.refuse("effects", "got %v, want %v", now.effects, r.owed)
	}
	if now.current != r.state || max(now.seq, 0) != r.last {
		r.refuse("row", "it is %s at %d, not %s at %d", now.current, now.seq, r.state, r.last)
	}
	// A commit that raced cannot know whether anything is parked, and leaves that to the next.
	if n := int64(len(now.parked)); now.waiting != (n > 0 || now.wait == "ready") || now.counted != n {
		r.refuse("forgotten", "%d events are parked, its wait counts %d, and waiting is %t", n, now.counted, now.waiting)
	}
	places := map[*event]bool{}
	for _, k := range slices.Concat(now.parked, now.rejected) {
		if places[k.event] && !r.mayRepeatInLine(k.event) {
			r.refuse("twice", "%v is kept twice", k.event)
		}
		places[k.event] = true
	}
	for _, k := range slices.Concat(was.parked, was.rejected) {
		if !places[k.event] && !r.durable(k.event) {
			r.refuse("lost", "%v is no longer kept", k.event)
		}
	}
}

// mayRepeatInLine says that a parked copy of e is known as one only once it is first.
func (r *review) mayRepeatInLine(e *event) bool {
	rejections := slices.DeleteFunc(slices.Clone(r.rejected), func(k kept) bool { return k.event != e })
	return r.mode != sequence.Arrival && len(rejections) < 2
}
