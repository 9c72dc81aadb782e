package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer"
)

// byDeadline is the number under which the store keeps an event that a deadline has raised.
const byDeadline = -3

// deadlineID tells a deadline from those of other stays by the version at which it started.
type deadlineID struct {
	typ   string
	clock int64
}

type deadline struct {
	deadlineID
	since, dueAt, wakeAt int64
	raised               bool
}

// stay is the time that an entity spends in one state.
type stay struct {
	// since is 0 unless a step began it.
	since int64
	// applied has the types of the deadlines that have had their steps.
	applied []string
}

func (e *event) isRaised() bool { return e.seq == byDeadline }

func (w *world) raisedBy(d *door, id deadlineID) *event {
	if d.raised[id] == nil {
		e := &event{door: d, name: d.key + "/" + id.typ, number: number{seq: byDeadline}, typ: id.typ, size: -1, clock: id.clock}
		if d.raised[id] = e; handled[id.typ] {
			e.fate = d.lateFate
		}
		if w.carries {
			e.size = 30
		}
	}
	return d.raised[id]
}

func (h *holding) deadline(typ string) (deadline, bool) {
	if i := slices.IndexFunc(h.deadlines, func(d deadline) bool { return d.typ == typ }); i >= 0 {
		return h.deadlines[i], true
	}
	return deadline{}, false
}

// isOver says that e was raised in a state which the entity has left since.
func (h *holding) isOver(e *event) bool {
	d, found := h.deadline(e.typ)
	return e.isRaised() && (!found || d.clock != e.clock)
}

func (r *review) isOver(e *event) bool {
	return e.isRaised() && r.entered && r.revision != r.now.revision || r.ledger.isOver(e)
}

func (r *review) enter(state string, at int64) {
	r.state, r.stay, r.entered = state, stay{since: at}, true
}

// followExpiry follows the step of a deadline, and returns its event.
func (r *review) followExpiry(s step) *event {
	d, found := r.deadline(s.typ)
	switch {
	case !found || r.entered:
		r.refuse("deadline", "%v has no clock that started in this stay: %v", s, r.deadlines)
	case slices.Contains(r.stay.applied, s.typ):
		r.refuse("deadline", "%v comes twice in a stay", s)
	case !d.raised:
		r.requireDue(d)
	}
	r.stay.applied = append(r.stay.applied, s.typ)
	r.saw("an expiry")
	return r.raisedBy(r.door, d.deadlineID)
}

// requireDue checks a deadline that is being raised: its time has come, and no event
// that was written before can still change the state.
func (r *review) requireDue(d deadline) {
	after := r.after(r.by.release, move{r.state, d.typ})
	due := d.since + after.Microseconds()
	if after == 0 || due > time.Now().UnixMicro() {
		r.refuse("deadline", "%v is raised early, or by a release that lacks it", d)
	}
	r.requireRead("deadline", due, func(*event) bool { return true })
	for _, k := range r.heads() {
		hopeless := r.waitOf(k.line).kind == "gap_timeout" && !r.skipsGaps
		if !k.event.isRaised() && (r.canGoOn(k) || r.atGap(r.ledger, k) && !r.decided(k.event) && !hopeless) {
			r.refuse("deadline", "%v is raised before %v, with %v", d, k, r.waits)
		}
	}
}

// followDeadlines checks the clocks that the write leaves: a new stay starts its own, and
// within a stay only another release may add, move or remove one.
func (r *review) followDeadlines() {
	if r.now.hasClocks != (len(r.now.deadlines) > 0) {
		r.refuse("deadline", "timed is %t, with %v", r.now.hasClocks, r.now.deadlines)
	}
	for _, typ := range []string{"creak", "swing", "rust"} {
		was, had := r.deadline(typ)
		d, has := r.now.deadline(typ)
		after := r.after(r.by.release, move{r.state, typ}).Microseconds()
		if r.by.role == committing && r.upgrades && has && d.dueAt-d.since != after { // a handler's Transition is the new release's
			after = r.after(newRelease, move{r.state, typ}).Microseconds()
		}
		switch {
		case r.unseen && !has:
		case r.entered:
			if has != (after > 0) && !r.movedByHandler() || has && (d.dueAt != d.since+after || d.raised || r.stay.since != 0 && d.since != r.stay.since) {
				r.refuse("deadline", "it enters %s at %d with %v", r.state, r.stay.since, r.now.deadlines)
			}
		case has && !had:
			if r.saw("a deadline is deployed"); !r.upgrades || d.dueAt != d.since+after || d.raised || d.since < r.stay.since {
				r.refuse("deadline", "%v starts in the middle of a stay", d)
			}
		case had && !has:
			if r.saw("a deadline is removed"); after > 0 || was.raised {
				r.refuse("deadline", "%v is gone", was)
			}
		case has:
			r.followClock(was, d, after)
		}
	}
}

// movedByHandler says that the stay may have been begun by a Transition, which knows only the new release.
func (r *review) movedByHandler() bool {
	return r.by.release == oldRelease && slices.ContainsFunc(r.now.steps, func(s step) bool { return s.version > r.version && s.event == nil && !s.byDeadline })
}

func (r *review) followClock(was, d deadline, after int64) {
	switch {
	case d.clock != was.clock || d.since != was.since || was.raised && !d.raised:
		r.refuse("deadline", "%v starts again, as %v", was, d)
	case d.dueAt != was.dueAt:
		if r.saw("a deadline is changed"); d.dueAt != d.since+after {
			r.refuse("deadline", "%v is moved to %v", was, d)
		}
	case !d.raised && d.wakeAt == 0:
		r.saw("a delayed deadline")
	}
	e := r.raisedBy(r.door, d.deadlineID)
	if d.raised && !slices.Contains(r.stay.applied, d.typ) && !r.isParked(e) && !was.raised {
		if r.requireDue(was); !r.now.isParked(e) && !slices.Contains(r.gone, e) {
			r.refuse("lost", "%v is raised, and its event is nowhere", d)
		}
	}
}

// unraised returns a deadline that healthy consumers have yet to raise, or "".
func (w *world) unraised(l *ledger) string {
	for _, at := range timedMoves {
		if d, _ := l.deadline(at.event); at.state == l.state && w.after(newRelease, at) > 0 && !d.raised &&
			l.revision > 0 && !slices.ContainsFunc(l.waits, wait.holds) {
			return at.event
		}
	}
	return ""
}

// calledByDeadline checks that a deadline's calls are not early, and share an idempotency key of their own.
func (p *process) calledByDeadline(what string, e consumer.Event) *event {
	name, key := fmt.Sprint(e.Key, " ", e.Type, " at ", e.Deadline.UnixMicro()), e.IdempotencyKey()
	p.tell("p%d calls the %s of %s", p.id, what, name)
	switch other := p.dueKeys[key]; {
	case e.Deadline.After(time.Now()) || e.Source != "" || len(e.Payload) > 0:
		p.fail("call: the %s of %s is early, or is given a record", what, name)
	case p.dueKeys[name] != "" && p.dueKeys[name] != key && p.incarnation == 0:
		p.fail("idempotency key: %s has a second one", name)
	case p.byIdempotencyKey[key] != nil, other != "" && other != name && p.incarnation == 0 && p.formerly == 0:
		p.fail("idempotency key: %s has that of %s", name, other)
	}
	p.dueKeys[name], p.dueKeys[key] = key, name
	return p.raisedBy(p.doorOf(e.Key), deadlineID{typ: e.Type})
}
