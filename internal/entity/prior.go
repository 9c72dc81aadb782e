package entity

import "github.com/inorder/inorder/sequence"

// prior gathers what is remembered under w's number. arriving is nil for an event
// that is in line already, against which only what has left the line counts.
func (v *view) prior(w *Waiter, arriving *Event) sequence.Prior {
	l, now := &v.loaded, v.Row.ResetAt
	r := recollection{w: w, resetAt: now, early: w.mayBeEarlyCopy(&v.Row)}
	if arriving != nil {
		r.early = arriving.mayPrecede(now)
	}
	for i := range l.Blocks {
		if b := &l.Blocks[i]; b.Low <= w.Seq && w.Seq <= b.High {
			r.weighSteps(b.Steps, b.ResetAt)
		}
	}
	r.weighSteps(v.Row.Steps, now)
	for i := range v.Steps {
		r.weighStep(&v.Steps[i], now)
	}
	for i := range v.Rejections {
		r.weigh(Note{FromRejected, v.Rejections[i].Seq, v.Rejections[i].Fingerprint, now})
	}
	for _, n := range l.Notes {
		if n.Origin != FromLine || arriving != nil {
			r.weigh(n)
		}
	}
	if arriving != nil {
		r.weighLine(v.line)
		r.weighLine(v.Park)
		r.Same = r.Same || v.Row.coveredByOldFloor(arriving)
		r.Skipped = r.Skipped || v.Row.returnsBelowFloor(arriving)
	}
	return r.Prior
}

// recollection is the prior of one event, as it is gathered.
type recollection struct {
	sequence.Prior
	w       *Waiter
	resetAt Micros
	// early says that it may be from before the entity was reset.
	early bool
}

func (r *recollection) weigh(n Note) {
	switch {
	case n.Seq != r.w.Seq:
	case n.Origin == FromSkips:
		r.Skipped = true
	case n.Fingerprint == r.w.Fingerprint:
		r.Same = r.Same || n.ResetAt == r.resetAt || r.early
	case n.Origin == FromLine:
		r.Taken = true
	}
}

func (r *recollection) weighLine(line []Waiter) {
	for i := range line {
		o, origin := &line[i], FromLine
		if o.refused() { // it has no claim on its number
			origin = FromRejected
		}
		r.weigh(Note{origin, o.Seq, o.Fingerprint, r.resetAt})
	}
}

func (r *recollection) weighSteps(steps Steps, resetAt Micros) {
	for s := range steps.All() {
		r.weighStep(&s, resetAt)
	}
}

func (r *recollection) weighStep(s *Step, resetAt Micros) {
	switch {
	case s.is(&r.w.Identity):
		r.Same = r.Same || resetAt == r.resetAt || r.early
	case s.Seq == r.w.Seq && s.usesNumber() && resetAt == r.resetAt:
		r.Taken, r.Twin = true, r.Twin || r.w.mayBeTwin() && s.Type == r.w.Type
	}
}

// coveredByOldFloor says that ev is among the events that no step remembers, and
// that the floor does not tell by their number alone.
func (r *Row) coveredByOldFloor(ev *Event) bool {
	if ev.Seq == sequence.None {
		return ev.before(r.FloorAt) && ev.Place == r.Place && int64(ev.Record.Offset) <= r.Offset
	}
	return ev.Seq <= r.OldFloor && ev.before(r.FloorAt) && !ev.Record.Time.IsZero()
}

// returnsBelowFloor says that ev is no part of the overlap between an import and the
// log: it was written later, and the entity has moved on. It may be a copy of an event
// from before the import, or a new numbering's, so it is neither applied nor dropped.
func (r *Row) returnsBelowFloor(ev *Event) bool {
	return ev.Seq != sequence.None && ev.Seq <= r.Floor && r.Last > r.Floor && r.ResetAt == 0 && !ev.before(r.FloorAt)
}
