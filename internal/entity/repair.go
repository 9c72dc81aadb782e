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

// Repair decides what an action does to the source and the line in focus.
func (s *Snapshot) Repair(action string, now Micros) Plan {
	if s.Row.Revision == 0 {
		return Plan{Text: "there is no such entity"}
	}
	if action == Reset && s.ID.Type != "" { // numbers are in their source's line, not a deadline's
		defer s.Focus(s.ID)
		s.Focus(LineID{Source: s.Name})
	}
	r := repair{s, s.amend(now), *s.Source}
	switch action {
	case Skip:
		return r.skip()
	case Retry:
		return r.retry()
	case Reset:
		return r.reset()
	}
	return Plan{Text: fmt.Sprintf("the action %q is unknown", action)}
}

// Requested is Repair for an operator who saw the source at a version. A producer's
// new numbering is no less new for events consumed since; other requests lapse.
func (s *Snapshot) Requested(action string, version int64, now Micros) Plan {
	if action != Reset && version != s.Version {
		return Plan{Text: "the entity has moved on since the request"}
	}
	return s.Repair(action, now)
}

// SkipOverdue skips a wait that was overdue by the horizon: a time whose records
// have all been read, so that what it waits for is not merely late in a log.
func (s *Snapshot) SkipOverdue(horizon, now Micros) Plan {
	if s.Wait.OverdueAt == 0 || s.Wait.OverdueAt > horizon || !s.AtGap() && !s.Deferred() {
		return Plan{Text: "no gap is overdue"}
	}
	return s.Repair(Skip, now)
}

// repair is one being planned. It leaves the snapshot as it is.
type repair struct {
	*Snapshot
	c *Change
	// src is the source as it will be.
	src Source
}

// plan completes the change: a consumer judges anew the line, and those that events return to.
func (r *repair) plan(text string) Plan {
	added := map[LineID]int{}
	if r.Parked > 0 {
		added[r.ID] = 0
	}
	for i := range r.c.Park {
		added[r.c.Park[i].Line()]++
	}
	for _, again := range r.c.Amendment.Readmit {
		added[again.To.Line]++
	}
	r.c.wakeLines(added)
	r.c.keepAmended(&r.src)
	return Plan{text, r.c}
}

func (r *repair) skip() Plan {
	switch a := r.c.Amendment; {
	case len(r.Page) == 0:
		return Plan{Text: "the entity waits for nothing"}
	case r.Row.Unseen:
		return Plan{Text: "the entity waits for its OnUnseen hook; fix that, or import it"}
	case r.AtGap():
		missing := r.Missing()
		a.Skip, a.ResetAt, r.src.Last = &missing, r.ResetAt, missing.To
		return r.plan("give up on " + missing.String())
	case r.Wait.Kind == WaitReady:
		return Plan{Text: "nothing stops the entity: its parked events are next for a consumer"}
	case r.Wait.Kind == WaitQueued:
		return Plan{Text: queuedText}
	}
	head := &r.Page[0]
	text := "give up on " + r.Machine.nameOf(head)
	if r.c.Amendment.GiveUp = (&Spot{r.ID, head.Slot}); head.Skips > 0 { // only its rejection hook can have kept it in line
		text += " without its rejection hook, which keeps failing"
	}
	return r.plan(text)
}

const queuedText = "nothing stops this source: its parked events wait for the entity's others"

func (r *repair) retry() Plan {
	taken, deadlines := r.Rewind(), r.rejectedDeadlines()
	switch {
	case len(taken) > 0:
		r.rewind(taken)
		return r.plan("rewind " + events(len(taken)) + " and try again")
	case len(deadlines) > 0 && !r.Wait.Kind.Holds():
		for _, k := range deadlines {
			to := Spot{r.Machine.lineOf(&k.Identity), Slot{Arrival: Serial(r.c.Row.Revision, 0)}}
			r.c.Amendment.Readmit = append(r.c.Amendment.Readmit, Readmission{k.Identity, k.Arrival, to})
		}
		return r.plan(fmt.Sprintf("raise the deadline %q again", r.Machine.Table.CurrentEvent(deadlines[0].Type)))
	case len(r.Page) == 0:
		return Plan{Text: "no event is held, and none was rejected since the last one applied"}
	case r.AtGap():
		return Plan{Text: "the entity waits for " + r.Missing().String() + ", which no retry can bring"}
	case r.Deferred():
		return Plan{Text: r.Machine.nameOf(&r.Page[0]) + " waits for another state, which no retry can bring"}
	case r.Row.Unseen:
		return r.plan("ask the OnUnseen hook again")
	case r.Wait.Kind == WaitQueued:
		return Plan{Text: queuedText}
	}
	text := "try " + r.Machine.nameOf(&r.Page[0]) + " again"
	if r.Wait.Kind == WaitRetry || r.Wait.Kind == WaitHold {
		return r.plan(text)
	}
	// Keeping the wait spares its violation from being counted again.
	r.c.Amendment.Nudge, r.c.Row.Version = true, r.Row.Version
	return Plan{text, r.c}
}

// rewind moves the source back to before some steps.
func (r *repair) rewind(taken []Step) {
	src, rules := &r.src, r.Machine.Rules
	switch used := r.takeBack(r.c, src, taken); rules.Mode {
	case sequence.Dense:
		if src.Last = taken[0].Seq - 1; src.Last < rules.First && src.Last > src.Floor {
			src.Last = sequence.None
		}
	case sequence.Increasing:
		if !src.arrivesInOrder() { // with wide positions, those steps used nothing up
			src.Last = max(used, src.Floor)
		}
	case sequence.Arrival:
		if src.Last -= sequence.Number(len(taken)); src.Last <= 0 {
			src.Last = sequence.None
		}
	}
}

// reset starts a new numbering. The events that were rejected for bearing its
// numbers, or are about to be, are parked again, to be applied. Those that overtook them
// and cannot be taken back keep their numbers in it, so that they leave no gap.
func (r *repair) reset() Plan {
	switch {
	case r.Machine.unnumbered():
		return Plan{Text: "the machine has no numbers"}
	case r.Last == sequence.None:
		return Plan{Text: "the entity has consumed no number"}
	}
	restart, c, src, text := r.Restart(), r.c, &r.src, "start the numbering afresh"
	a := c.Amendment
	if len(restart.Overtook) > 0 && !restart.Final {
		r.takeBack(c, src, restart.Overtook)
	}
	again := len(c.Park) + len(a.Readmit) + len(restart.Refused)
	if restart.Final && r.Machine.dense() {
		for _, step := range restart.Overtook {
			if step.Seq != sequence.None {
				c.parkIgnored(r.Machine, Identity{Source: r.Name, Type: step.Type, Seq: step.Seq, Fingerprint: step.Fingerprint}, step.Version)
			}
		}
	}
	high := restart.high()
	if r.Parked > 0 || len(c.Park)+len(a.Readmit) > 0 {
		high = max(high, src.High)
	}
	for _, k := range restart.Refused {
		a.Readmit = append(a.Readmit, Readmission{k.Identity, k.Arrival, Spot{LineID{Source: r.Name}, Slot{int64(max(k.Seq, 0)), k.Arrival}}})
	}
	a.Acquit, c.Unrecorded = r.Parked > 0, ByReset
	c.archive(src)
	src.OldFloor, src.FloorAt = max(src.OldFloor, src.Floor), min(src.FloorAt, c.At)
	src.Position, src.Archived, src.ResetAt = sequence.Start(), sequence.None, max(c.At, src.ResetAt+1)
	if src.High, src.Wide = high, ""; again > 0 {
		text += " and try " + events(again) + " again"
	}
	if restart.Final {
		text += "; " + events(len(restart.Overtook)) + " consumed since cannot be taken back, and will count for the new numbering"
	}
	return r.plan(text)
}

func events(n int) string { return words.Count(n, "event") }
