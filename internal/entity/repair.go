package entity

import (
	"fmt"

	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

// The repairs that an operator can request. Each only rearranges what is stored
// and wakes the entity; a consumer then drains it by the usual rules.
const (
	Skip  = "skip"
	Retry = "retry"
	Reset = "reset"
)

// Plan is what a repair does to an entity.
type Plan struct {
	// Text says what, or why nothing.
	Text string
	// Change is nil if it does nothing.
	Change *Change
}

// NeedsPast reports whether a repair is decided from more than the row, the wait
// and the first parked event.
func NeedsPast(action string) bool { return action != Skip }

// Repair decides what an action does.
func (s *Snapshot) Repair(action string, now Micros) Plan {
	switch {
	case s.Row.Revision == 0:
		return Plan{Text: "there is no such entity"}
	case action == Skip:
		return s.skip(s.amend(now))
	case action == Retry:
		return s.retry(s.amend(now))
	case action == Reset:
		return s.reset(s.amend(now))
	}
	return Plan{Text: fmt.Sprintf("the action %q is unknown", action)}
}

// Requested is Repair for an operator who saw the entity at a version. A producer's
// new numbering is no less new for events consumed since; other requests lapse.
func (s *Snapshot) Requested(action string, version int64, now Micros) Plan {
	if action != Reset && version != s.Row.Version {
		return Plan{Text: "the entity has moved on since the request"}
	}
	return s.Repair(action, now)
}

// SkipOverdue skips a gap that was overdue by the horizon: a time whose records
// have all been read, so that the missing ones are not merely late in a log.
func (s *Snapshot) SkipOverdue(horizon, now Micros) Plan {
	if s.Wait.Kind != WaitOverdue || s.Wait.OverdueAt > horizon || !s.AtGap() {
		return Plan{Text: "no gap is overdue"}
	}
	return s.Repair(Skip, now)
}

func (s *Snapshot) skip(c *Change) Plan {
	switch {
	case len(s.Page) == 0:
		return Plan{Text: "the entity waits for nothing"}
	case s.Row.Unseen:
		return Plan{Text: "the entity waits for its OnUnseen hook; fix that, or import it"}
	case s.AtGap():
		missing := s.Missing()
		c.Amendment.Skip, c.Row.Last = &missing, missing.To
		return Plan{"give up on " + missing.String(), c.wake()}
	case s.Wait.Kind == WaitReady:
		return Plan{Text: "nothing stops the entity: its parked events are next for a consumer"}
	}
	head := &s.Page[0]
	text := "give up on " + head.name()
	if c.Amendment.GiveUp = &head.Slot; head.Skips > 0 { // only its rejection hook can have kept it in line
		text += " without its rejection hook, which keeps failing"
	}
	return Plan{text, c.wake()}
}

func (s *Snapshot) retry(c *Change) Plan {
	switch taken := s.Rewind(); {
	case len(taken) > 0:
		s.rewind(c, taken)
		return Plan{"rewind " + events(len(taken)) + " and try again", c.wake()}
	case len(s.Page) == 0:
		return Plan{Text: "no event is held, and none was rejected since the last one applied"}
	case s.AtGap():
		return Plan{Text: "the entity waits for " + s.Missing().String() + ", which no retry can bring"}
	case s.Row.Unseen:
		return Plan{"ask the OnUnseen hook again", c.wake()}
	case s.Wait.Kind == WaitRetry, s.Wait.Kind == WaitHold:
		c.wake()
	default: // keeping the wait spares its violation from being counted again
		c.Amendment.Nudge, c.Row.Version = true, s.Row.Version
	}
	return Plan{"try " + s.Page[0].name() + " again", c}
}

// rewind moves the entity back to before some steps.
func (s *Snapshot) rewind(c *Change, taken []Step) {
	row, rules := &c.Row, s.Machine.Rules
	switch used := s.takeBack(c, taken); rules.Mode {
	case sequence.Dense:
		if row.Last = taken[0].Seq - 1; row.Last < rules.First && row.Last > row.Floor {
			row.Last = sequence.None
		}
	case sequence.Increasing:
		row.Last = max(used, row.Floor)
	case sequence.Arrival:
		if row.Last -= sequence.Number(len(taken)); row.Last <= 0 {
			row.Last = sequence.None
		}
	}
}

// reset starts a new numbering. The events that were rejected for bearing its
// numbers, or are about to be, are parked again, to be applied. Those that overtook them
// and cannot be taken back keep their numbers in it, so that they leave no gap.
func (s *Snapshot) reset(c *Change) Plan {
	switch {
	case s.Machine.unnumbered():
		return Plan{Text: "the machine has no numbers"}
	case s.Row.Last == sequence.None:
		return Plan{Text: "the entity has consumed no number"}
	}
	r, row, text := s.Restart(), &c.Row, "start the numbering afresh"
	if len(r.Overtook) > 0 && !r.Final {
		s.takeBack(c, r.Overtook)
	}
	again := c.ParkedDelta() + len(r.Refused)
	if r.Final && s.Machine.dense() {
		for _, step := range r.Overtook {
			if step.Seq != sequence.None {
				c.parkIgnored(Identity{Type: step.Type, Seq: step.Seq, Fingerprint: step.Fingerprint}, step.Version)
			}
		}
	}
	high := r.high()
	if row.Waiting || c.ParkedDelta() > 0 {
		high = max(high, row.High)
	}
	for _, k := range r.Refused {
		c.Amendment.Readmit = append(c.Amendment.Readmit, Readmission{k.Identity, k.Arrival, Slot{int64(k.Seq), k.Arrival}})
	}
	c.Amendment.Acquit = row.Waiting
	c.archive()
	row.OldFloor, row.FloorAt = max(row.OldFloor, row.Floor), min(row.FloorAt, c.At)
	row.Position, row.Archived, row.ResetAt = sequence.Start(), sequence.None, max(c.At, row.ResetAt+1)
	if row.High = high; again > 0 {
		text += " and try " + events(again) + " again"
	}
	if r.Final {
		text += "; " + events(len(r.Overtook)) + " consumed since cannot be taken back, and will count for the new numbering"
	}
	return Plan{text, c.wake()}
}

func events(n int) string { return words.Count(n, "event") }
