package entity

import (
	"slices"

	"github.com/inorder/inorder/sequence"
)

// prior gathers what is remembered under w's number. arriving is nil for an event
// that is in line already, against which only what has left the line counts.
func (d *decision) prior(w *Waiter, arriving *Event) sequence.Prior {
	src, now := d.src, d.src.ResetAt
	r := recollection{m: d.m, w: w, aliases: d.loaded.aliases(&w.Identity, w.Body), resetAt: now, early: w.mayBeEarlyCopy(&src.Numbering)}
	if r.hasPlace = arriving == nil && !w.refused() && w.Seq > src.Last; arriving != nil {
		r.early = arriving.mayPrecede(now)
	}
	for i := range src.Blocks {
		if b := &src.Blocks[i]; b.Low <= w.Seq && w.Seq <= b.High {
			r.weighSteps(b.Steps, b.ResetAt)
		}
	}
	r.weighSteps(src.Steps, now)
	for i := range d.Steps {
		if s := &d.Steps[i]; s.Source == src.Name {
			r.weighStep(s, now)
		}
	}
	for i := range d.Rejections {
		if k := &d.Rejections[i]; k.Source == src.Name {
			r.weigh(Note{FromRejected, k.Seq, k.Fingerprint, now})
		}
	}
	for _, n := range src.Notes {
		if n.Origin != FromLine || arriving != nil {
			r.weigh(n)
		}
	}
	if arriving != nil {
		for _, l := range d.loaded.Lines {
			if l.source == src {
				r.weighLine(l.Page)
			}
		}
		r.weighLine(d.Park)
		r.Same = r.Same || src.coveredByOldFloor(arriving)
		r.Skipped = r.Skipped || src.returnsBelowFloor(arriving)
	}
	return r.Prior
}

// recollection is the prior of one event, as it is gathered.
type recollection struct {
	sequence.Prior
	m *Machine
	w *Waiter
	// aliases are its fingerprints under other names. If it has a place in line and its number is
	// free, a rejected one does not count: a definition that lacked the name turned that away for its sake.
	aliases  []int64
	hasPlace bool
	resetAt  Micros
	// early says that it may be from before the entity was reset.
	early bool
}

func (r *recollection) weigh(n Note) {
	switch {
	case n.Seq != r.w.Seq:
	case n.Origin == FromSkips:
		r.Skipped = true
	case n.Fingerprint == r.w.Fingerprint, !r.hasPlace && slices.Contains(r.aliases, n.Fingerprint):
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
		if o.Source == r.w.Source {
			r.weigh(Note{origin, o.Seq, o.Fingerprint, r.resetAt})
		}
	}
}

func (r *recollection) weighSteps(steps Steps, resetAt Micros) {
	for s := range steps.All() {
		r.weighStep(&s, resetAt)
	}
}

func (r *recollection) weighStep(s *Step, resetAt Micros) {
	switch {
	case s.is(r.w.Seq, r.w.Fingerprint), slices.ContainsFunc(r.aliases, func(alias int64) bool { return s.is(r.w.Seq, alias) }):
		r.Same = r.Same || resetAt == r.resetAt || r.early
	case s.Seq == r.w.Seq && s.usesNumber() && resetAt == r.resetAt:
		r.Taken, r.Twin = true, r.Twin || r.w.mayBeTwin() && r.m.SameEvent(s.Type, r.w.Type)
	}
}

// coveredByOldFloor says that ev is among the events that no step remembers, and
// that the floor does not tell by their number alone.
func (n *Numbering) coveredByOldFloor(ev *Event) bool {
	if ev.Wide != "" { // the imported position is not kept once the source has moved on
		return n.Floor >= 0 && ev.Wide < n.Wide && ev.before(n.FloorAt)
	}
	if ev.Seq == sequence.None {
		return ev.before(n.FloorAt) && ev.Place == n.Place && int64(ev.Record.Offset) <= n.Offset
	}
	return ev.Seq <= n.OldFloor && ev.before(n.FloorAt) && !ev.Record.Time.IsZero()
}

// returnsBelowFloor says that ev is no part of the overlap between an import and the
// log: it was written later, and the entity has moved on. It may be a copy of an event
// from before the import, or a new numbering's, so it is neither applied nor dropped.
func (n *Numbering) returnsBelowFloor(ev *Event) bool {
	return ev.Seq != sequence.None && ev.Seq <= n.Floor && n.Last > n.Floor && n.ResetAt == 0 && !ev.before(n.FloorAt)
}
