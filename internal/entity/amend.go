package entity

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// amend starts a change that outdates whatever else was decided from the snapshot.
func (s *Snapshot) amend(now Micros) *Change {
	c := &Change{Base: s.Row, Row: s.Row, At: now, Rest: Rest{Amendment: &Amendment{Source: s.Name}}}
	c.Row.Version++
	c.Row.Revision = s.Row.nextRevision(now)
	return c
}

func readyWait(now Micros) Wait {
	return Wait{Kind: WaitReady, HeadSeq: sequence.None, Since: now, WakeAt: WakeNow}
}

// wakeLines has a consumer judge lines anew, to which the change adds some events.
func (c *Change) wakeLines(added map[LineID]int) {
	for _, id := range slices.SortedFunc(maps.Keys(added), func(a, b LineID) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Type, b.Type)) }) {
		if c.Waits = append(c.Waits, LineWait{id, readyWait(c.At), int64(added[id])}); id.Own() {
			c.Row.Waiting = true
		} else {
			c.Row.OthersWait = true
		}
	}
}

// MayBeUnmoved says that only its history tells whether an import may set the
// entity. If so, Past.Moved must say whether any block Moves.
func (s *Snapshot) MayBeUnmoved() bool {
	r := &s.Row
	unmoved := func(n *Numbering) bool { return n.Floor == sequence.None && n.FloorAt == 0 && !n.Steps.Moves() }
	for _, packed := range r.Sources.All() {
		if n, _, _ := packed.Unpack(); !unmoved(&n) {
			return false
		}
	}
	return r.State == s.Machine.Table.Initial() && !slices.ContainsFunc(s.Sources, func(src *Source) bool { return !unmoved(&src.Numbering) })
}

// Moves reports whether a step was applied, or may have been.
func (s Steps) Moves() bool {
	for step := range s.All() {
		if step.moves() {
			return true
		}
	}
	return false
}

func (s *Step) moves() bool { return s.Outcome == Applied || s.Outcome == Pruned }

// comparison is how an entity's sources lie against a standing.
type comparison struct {
	// behind and ahead are about the sources that the standing has.
	behind, ahead bool
	// omitted says that it lacks one which has a number, and omittedMoved one which is past its own import.
	omitted, omittedMoved bool
	reset                 bool
}

func (s *Snapshot) compare(to *Standing) (is comparison) {
	for name := range s.Row.Sources.All() {
		s.OpenSource(name)
	}
	for _, src := range s.Sources {
		is.reset = is.reset || src.ResetAt != 0
		if at, said := to.of(s.Machine, src.Name); said {
			order := cmp.Compare(to.Wide[src.Name], src.Wide)
			if src.Wide == "" {
				order = cmp.Or(order, cmp.Compare(at.Last, src.Last))
			}
			is.behind, is.ahead = is.behind || order > 0, is.ahead || order < 0
		} else if src.Name != "" && src.Last != sequence.None {
			is.omitted, is.omittedMoved = true, is.omittedMoved || src.Last > src.Floor
		}
	}
	return is
}

// Import returns the change that puts the entity at a standing, or nil. It sets one that
// has never moved, or that is behind in some source and ahead in none; never one that was
// reset. A source that the standing omits, once past its own import, protects the state and
// the data. An entity that has parked events and is just where the standing says takes only
// its data. The snapshot's sources are changed.
func (s *Snapshot) Import(to Standing, now Micros) *Change {
	is := s.compare(&to)
	newState := s.Machine.Table.CurrentState(to.State) != s.Row.State
	newData := to.Data != nil && !bytes.Equal(to.Data, s.Data) // data that is too large to be at hand is taken to differ
	unmoved := s.MayBeUnmoved() && (s.Past == nil || !s.Past.Moved)
	forwards := is.behind && !is.ahead && (!is.omittedMoved || !newState && !newData)
	mends := newData && !newState && s.Row.Parks() && !is.behind && !is.ahead && !is.omitted

	c := s.amend(now)
	switch {
	case !is.reset && (unmoved || forwards):
		c.stand(s, to, now)
		if !mends && c.Row.State == s.Row.State && !s.Row.Unseen && s.Row.Revision != 0 &&
			!slices.ContainsFunc(s.Sources, func(src *Source) bool { return src.Numbering != src.loaded }) {
			return nil
		}
	case mends:
		c.Data, c.SetsData, c.Unrecorded = to.Data, true, ByImport
	default:
		return nil
	}
	c.keepAmended(s.Sources...)
	c.Amendment.WakeAll = s.Row.Parks()
	return c
}

func (c *Change) keepAmended(sources ...*Source) {
	for _, src := range sources {
		src.Version = c.Row.Version
		c.keep(src)
	}
}

// Transition moves the entity by an event that has no number and no handler. If the
// row is Unseen, standing is where it is, and its sources have been read. There is a change
// only if the verdict is Legal. The snapshot's sources are changed.
func (s *Snapshot) Transition(event string, standing Standing, now Micros) (_ *Change, step Step, _ statemachine.Verdict) {
	c := s.amend(now)
	if c.Row.Unseen {
		c.stand(s, standing, now)
		c.Amendment.WakeAll = s.Row.Parks()
	} else {
		c.Amendment.Nudge = s.Row.Parks()
	}
	to, verdict := s.Machine.Table.Next(c.Row.State, event)
	step = Step{Seq: sequence.None, Version: c.Row.Version, Outcome: Applied, At: now, Type: event, From: c.Row.State, To: to}
	if verdict != statemachine.Legal {
		return nil, step, verdict
	}
	c.Steps, c.Unrecorded = []Step{step}, ByTransition
	c.moveTo(s.Machine, to, now)
	c.record(s.Source, c.Steps)
	c.keepAmended(s.Sources...)
	return c, step, verdict
}
