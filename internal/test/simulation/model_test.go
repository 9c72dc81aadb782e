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
	state, data string
	unseen      bool
	counts      map[string]*count
	history     []entry
	compensated map[*event]bool
	// givenUp has the deferred events that were skipped for their timeouts.
	givenUp map[*event]bool
	stay    stay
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
	return &ledger{state: initial, unseen: unseen, counts: map[string]*count{}, compensated: map[*event]bool{}, givenUp: map[*event]bool{}}
}

func (l *ledger) clone() *ledger {
	c := *l
	c.history, c.compensated, c.givenUp = slices.Clone(l.history), maps.Clone(l.compensated), maps.Clone(l.givenUp)
	c.counts, c.stay.applied = map[string]*count{}, slices.Clone(l.stay.applied)
	for source, n := range l.counts {
		c.counts[source] = new(*n)
		c.counts[source].skipped = slices.Clone(n.skipped)
	}
	return &c
}

func (l *ledger) consumed(e *event) bool {
	if e.isRaised() {
		return !l.isOver(e) && slices.Contains(l.stay.applied, e.typ)
	}
	return slices.ContainsFunc(l.history, func(s entry) bool { return s.event == e })
}

func (l *ledger) decided(e *event) bool {
	return !e.isRaised() && e.seq <= l.of(e.source).forgiven || l.consumed(e) || slices.ContainsFunc(l.rejected, func(r kept) bool { return r.event == e })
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
	// gone has the events that it has consumed or rejected so far.
	gone []*event
	// entered says that it has begun a stay.
	entered bool
}

func (r *review) refuse(kind, format string, args ...any) {
	r.fail("%s: %s, by a %s: %s", kind, r.door.key, r.by.role, fmt.Sprintf(format, args...))
}

func (r *review) run() {
	r.followRemovals()
	r.followStanding()
	r.followReset()
	r.followSkips()
	r.followDeferrals()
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
	for _, source := range r.door.sources {
		r.join(number{source, r.now.positions[source].last + 1})
	}
	for _, k := range fresh {
		r.followRejection(k)
	}
	for _, k := range r.now.parked {
		if k.isRefusal() && !slices.ContainsFunc(r.parked, k.is) {
			r.requireRefusable(k)
		}
	}
	r.followDeadlines()
	was := r.holding
	r.holding, r.gone = r.now, nil
	r.requireAgreement(was)
	r.requireTimers()
}

func (r *review) followStep(s step, reason string) {
	if s.from != r.state {
		r.refuse("state", "%v starts from %s, not %s", s, s.from, r.state)
	}
	to, verdict, e, c := r.state, cmp.Or(reason, s.outcome), s.event, r.of(s.source)
	if s.outcome == "applied" {
		to = moves[move{r.state, s.typ}]
	}
	if e != nil {
		r.join(number{s.source, s.seq})
	}
	next := entry{step: s, numbering: c.numbering, lastBefore: c.last}
	switch {
	case s.byDeadline:
		e = r.followExpiry(s)
	case e == nil:
		r.owed = append(r.owed, effect{s.version, "moved " + s.typ})
	default:
		r.requireTurn(s)
		r.saw(verdict + " in " + string(r.mode))
	}
	if e != nil {
		r.requirePrecedence(e)
		r.requireVerdict(e, verdict)
		if r.gone = append(r.gone, e); verdict == "applied" && handled[e.typ] {
			if !e.mute {
				r.owed = append(r.owed, effect{s.version, "handled " + e.name + seeing(r.data)})
			}
			to, r.data = cmp.Or(r.choice(e, r.data), to), e.leaves(r.data)
		}
	}
	if s.event != nil && (r.mode != sequence.Increasing || s.outcome != "rejected") {
		c.last = s.seq
	}
	if s.to != to {
		r.refuse("state", "%v leads to %s, not %q", s, s.to, to)
	}
	if r.history = append(r.history, next); to != r.state {
		r.enter(to, s.at)
	}
}

func (r *review) requireVerdict(e *event, verdict string) {
	earlier := slices.IndexFunc(r.history, func(s entry) bool { return s.event == e })
	switch {
	case earlier >= 0 && r.history[earlier].numbering < r.of(e.source).numbering && verdict == "ignored":
		r.saw("an overtaker keeps its number")
	case earlier >= 0:
		r.refuse("twice", "%v is consumed again", e)
	case verdict != "skipped" && !slices.Contains(r.verdicts(r.by.release, r.state, e), verdict):
		r.refuse("verdict", "%v in state %s: %s", e, r.state, verdict)
	}
}

func (r *review) followRejection(k kept) {
	e := k.event
	switch refusal := k.isRefusal(); {
	case refusal && !r.refused(e):
		r.requireRefusable(k)
	case k.reason == "skipped" && r.door.skips == 0 && !r.givenUp[e]:
		r.refuse("verdict", "%v is skipped, and nobody asked for that", e)
	case e.isRaised():
		r.requireVerdict(e, k.reason)
		r.saw("a rejected deadline")
	case !refusal && k.reason != "skipped" && !k.hasStep:
		r.refuse("verdict", "%v is rejected as %s with no step", e, k.reason)
	}
	if r.consumed(e) {
		r.refuse("twice", "%v was consumed, and is now rejected as %s", e, k.reason)
	}
	if !k.hasStep {
		r.gone = append(r.gone, e)
	}
	compensation := effect{k.after + 1, "compensated " + e.name + " for " + k.reason + seeing(r.data)}
	passed := slices.ContainsFunc(r.parked, func(o kept) bool { return o.event == e && o.skips > 1 })
	if !e.isRaised() && e.seq <= r.of(e.source).floor {
		r.saw("a return below the floor")
	} else if r.compensates && !r.compensated[e] && !passed {
		r.owed, r.compensated[e], r.data = append(r.owed, compensation), true, e.leaves(r.data)
		r.saw("compensation for " + k.reason)
	}
}

// anyVersion marks the effect of a pure handler, which commits with the rest of its run.
const anyVersion = -1

// requireAgreement compares the store with the model, now that it has followed the write.
func (r *review) requireAgreement(was holding) {
	now := &r.now
	cancelled := int64(0) // each such event raises the version too, and changes nothing else
	for _, k := range was.parked {
		if k.event.isRaised() && !now.isParked(k.event) && now.isOver(k.event) {
			cancelled++
		}
	}
	if !slices.EqualFunc(now.effects, r.owed, func(got, want effect) bool {
		return got.what == want.what && (got.version == anyVersion || want.version <= got.version && got.version <= want.version+cancelled)
	}) {
		r.refuse("effects", "got %v, want %v", now.effects, r.owed)
	}
	if now.current != r.state || now.stored != r.data {
		r.refuse("row", "it is %s%s, not %s%s", now.current, seeing(now.stored), r.state, seeing(r.data))
	}
	r.door.left[r.state+seeing(r.data)] = true
	for _, source := range r.door.sources {
		got, want := now.positions[source].last, r.of(source).last
		if r.door.furthest[source] = max(r.door.furthest[source], want); got != want {
			r.refuse("row", "source %q is at %d, not %d", source, got, want)
		}
	}
	places := map[*event]bool{}
	for _, k := range slices.Concat(now.parked, now.rejected) {
		if places[k.event] && !r.mayRepeatInLine(k.event) {
			r.refuse("twice", "%v is kept twice", k.event)
		}
		places[k.event] = true
	}
	for _, k := range slices.Concat(was.parked, was.rejected) {
		if !places[k.event] && !r.durable(k.event) && !r.isOver(k.event) {
			r.refuse("lost", "%v is no longer kept", k.event)
		}
	}
}

// mayRepeatInLine says that a parked copy of e is known as one only once it is first.
func (r *review) mayRepeatInLine(e *event) bool {
	rejections := slices.DeleteFunc(slices.Clone(r.rejected), func(k kept) bool { return k.event != e })
	return r.mode != sequence.Arrival && len(rejections) < 2
}
