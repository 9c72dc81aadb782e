package entity

import (
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// amend starts a change to a snapshot that was read under its lock. It outdates
// whatever else was decided from it.
func (s *Snapshot) amend(now Micros) *Change {
	c := &Change{Base: s.Row, Row: s.Row, At: now, Amendment: &Amendment{}}
	c.Row.Version++
	c.Row.Revision = s.Row.nextRevision(now)
	return c
}

// wake has a consumer judge the parked events anew.
func (c *Change) wake() *Change {
	if c.Row.Waiting = c.Row.Waiting || c.ParkedDelta() > 0; c.Row.Waiting {
		c.Wait = &Wait{Kind: WaitReady, HeadSeq: sequence.None, Since: c.At, WakeAt: WakeNow}
	}
	return c
}

// MayBeUnmoved says that only its history tells whether an import may set the
// entity. If so, Past.Moved must say whether any block Moves.
func (s *Snapshot) MayBeUnmoved() bool {
	r := &s.Row
	return r.State == s.Machine.Table.Initial() && r.Floor == sequence.None && r.FloorAt == 0 && !r.Steps.Moves()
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

// Import returns the change that puts the entity at a standing, or nil. It sets one
// that is behind the standing's number or has never moved, and never one that was reset.
func (s *Snapshot) Import(to Standing, now Micros) *Change {
	unmoved := s.MayBeUnmoved() && (s.Past == nil || !s.Past.Moved)
	if s.Row.ResetAt != 0 || !unmoved && s.Machine.Rules.Import(to.Seq).Last <= s.Row.Last {
		return nil
	}
	row := s.Row
	if row.stand(s.Machine, to, now); row == s.Row && row.Revision != 0 {
		return nil
	}
	c := s.amend(now)
	c.Row.stand(s.Machine, to, now)
	return c.wake()
}

// Transition moves the entity by an event that has no number and no handler. If the
// row is Unseen, standing is where it is. There is a change only if the verdict is Legal.
func (s *Snapshot) Transition(event string, standing Standing, now Micros) (_ *Change, step Step, _ statemachine.Verdict) {
	c := s.amend(now)
	if c.Row.Unseen {
		c.Row.stand(s.Machine, standing, now)
		c.wake()
	} else {
		c.Amendment.Nudge = c.Row.Waiting
	}
	to, verdict := s.Machine.Table.Next(c.Row.State, event)
	step = Step{Seq: sequence.None, Version: c.Row.Version, Outcome: Applied, At: now, Type: event, From: c.Row.State, To: to}
	if verdict != statemachine.Legal {
		return nil, step, verdict
	}
	c.Row.State, c.Steps = to, []Step{step}
	c.record(c.Steps)
	return c, step, verdict
}
