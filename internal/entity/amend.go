package entity

import (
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

// Import returns the change that puts the entity at a standing, or nil. It sets one that
// has never moved, or that is behind in some source and ahead in none; never one that was
// reset. The snapshot's sources are changed.
func (s *Snapshot) Import(to Standing, now Micros) *Change {
	for name := range s.Row.Sources.All() {
		s.OpenSource(name)
	}
	behind, ahead := false, false
	for _, src := range s.Sources {
		at, said := to.of(s.Machine, src.Name)
		if src.ResetAt != 0 {
			return nil
		}
		order := cmp.Compare(to.Wide[src.Name], src.Wide)
		if src.Wide == "" {
			order = cmp.Or(order, cmp.Compare(at.Last, src.Last))
		}
		behind = behind || said && order > 0
		ahead = ahead || said && order < 0 || !said && src.Name != "" && src.Last != sequence.None
	}
	if unmoved := s.MayBeUnmoved() && (s.Past == nil || !s.Past.Moved); !unmoved && (!behind || ahead) {
		return nil
	}
	c := s.amend(now)
	c.stand(s, to, now)
	if c.Row.State == s.Row.State && !s.Row.Unseen && s.Row.Revision != 0 &&
		!slices.ContainsFunc(s.Sources, func(src *Source) bool { return src.Numbering != src.loaded }) {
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
	c.Steps = []Step{step}
	c.moveTo(s.Machine, to, now)
	c.record(s.Source, c.Steps)
	c.keepAmended(s.Sources...)
	return c, step, verdict
}
