package entity

import (
	"cmp"
	"math"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// Past is what a repair or an import needs to know beyond the row. With it, the
// snapshot's blocks are the current numbering's, in order, from the last one that
// lies wholly before its first rejection.
type Past struct {
	// Rejections are the current numbering's, with no Cause or Body.
	Rejections []Rejection
	// SkippedTo is its highest number that was skipped, or None.
	SkippedTo sequence.Number
	// Moved says that an event was applied.
	Moved bool
}

// steps returns the steps at hand, oldest first.
func (s *Snapshot) steps() (steps []Step) {
	for _, b := range s.Blocks {
		steps = slices.AppendSeq(steps, b.Steps.All())
	}
	return slices.AppendSeq(steps, s.Steps.All())
}

// Rewind returns the steps that a retry would take back: from the first one
// rejected since the last one that was applied, imported or skipped over.
//
// A failing event is tried again instead. But a rejection may be why the machine
// holds a later event.
func (s *Snapshot) Rewind() []Step {
	if k := s.Wait.Kind; s.Past == nil || k == WaitRetry || k == WaitHold || k == WaitReady || k == WaitQueued {
		return nil
	}
	steps := s.steps()
	first := len(steps)
	for i, step := range slices.Backward(steps) {
		if step.moves() || !s.Machine.unnumbered() && step.Seq <= max(s.Floor, s.Past.SkippedTo) {
			break
		}
		if step.Outcome == Rejected {
			first = i
		}
	}
	return steps[first:]
}

// rejectedDeadlines are the events that deadlines raised in the entity's present state, in vain.
func (s *Snapshot) rejectedDeadlines() []Rejection {
	if s.Past == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Past.Rejections), func(k Rejection) bool {
		return k.Seq != ByDeadline || !hasDeadline(s.Deadlines, &k.Identity)
	})
}

// Restart is what a restarted numbering would explain.
type Restart struct {
	// Refused are the events rejected for their numbers since the last one that was
	// applied. Once the first number has been refused the run starts around there,
	// since a new numbering can overtake the old one. Older refusals have other
	// causes, and stay rejected.
	Refused []Rejection
	// Overtook are the steps from the first higher number that was consumed since,
	// as if it belonged to the old numbering.
	Overtook []Step
	// Final says that one of those was applied, so that they cannot be taken back.
	Final bool
}

// Restart returns what a reset would try again.
func (s *Snapshot) Restart() (r Restart) {
	if s.Past == nil {
		return r
	}
	anchor := int64(math.MaxInt64)
	refused := slices.DeleteFunc(slices.Clone(s.Past.Rejections), func(k Rejection) bool {
		return k.HasStep || k.Reason != Conflict && k.Reason != Stale
	})
	slices.SortFunc(refused, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.After, b.After), cmp.Compare(a.Arrival, b.Arrival))
	})
	for _, k := range refused {
		if s.Machine.dense() && k.Seq == s.Machine.Rules.First {
			anchor = k.After
		}
	}
	steps, start := s.steps(), int64(0)
	for _, step := range steps {
		if step.moves() && step.Seq != sequence.None && step.Version <= anchor {
			start = step.Version
		}
	}
	if r.Refused = slices.DeleteFunc(refused, func(k Rejection) bool { return k.After < start }); len(r.Refused) == 0 {
		return r
	}
	high := r.high()
	if i := slices.IndexFunc(steps, func(step Step) bool {
		return step.Version > r.Refused[0].After && (step.Seq > high && high != sequence.None || step.Seq == sequence.None || step.LeftFree)
	}); i >= 0 {
		r.Overtook = steps[i:]
	}
	r.Final = slices.ContainsFunc(r.Overtook, func(step Step) bool { return step.moves() })
	return r
}

func (r *Restart) high() sequence.Number {
	high := sequence.None
	for _, k := range r.Refused {
		high = max(high, k.Seq)
	}
	return high
}

// takeBack removes the latest steps, none of them applied, and parks their events
// before those that are parked already. Their violations stay. It returns the
// highest number that the steps which remain have used up.
func (s *Snapshot) takeBack(c *Change, src *Source, taken []Step) (last sequence.Number) {
	rejections := map[int64]*Rejection{}
	for i, k := range s.Past.Rejections {
		if k.HasStep {
			rejections[k.After+1] = &s.Past.Rejections[i]
		}
	}
	a := c.Amendment
	for _, step := range taken {
		id := Identity{Source: s.Name, Type: step.Type, Seq: step.Seq, Fingerprint: step.Fingerprint}
		if c.rememberStep(src, &step); src.arrivesInOrder() || s.Machine.unnumbered() {
			id.Seq = sequence.None
		}
		if k := rejections[step.Version]; k != nil {
			a.Readmit = append(a.Readmit, Readmission{k.Identity, k.Arrival, Spot{s.Machine.lineOf(&id), formerSlot(id, step.Version)}})
		} else if !step.LeftFree {
			c.parkIgnored(s.Machine, id, step.Version)
		}
	}
	first := s.Steps
	if i := slices.IndexFunc(s.Blocks, func(b Block) bool { return b.Version >= taken[0].Version }); i >= 0 {
		if first, a.DropBlocks, src.Archived = s.Blocks[i].Steps, s.Blocks[i:], sequence.None; i > 0 {
			src.Archived = s.Blocks[i-1].High
		}
	}
	src.Steps = Pack(slices.DeleteFunc(slices.Collect(first.All()), func(step Step) bool { return step.Version >= taken[0].Version }))
	return newBlock(src.Name, src.Steps, 0, src.Archived).High
}

// formerSlot puts the event of a step before those that never had one.
func formerSlot(id Identity, version int64) Slot {
	return Slot{Rank: int64(max(id.Seq, 0)), Arrival: version - 1<<62}
}

// parkIgnored puts the event of a step in line again, only to use its number up.
func (c *Change) parkIgnored(m *Machine, id Identity, version int64) {
	id.Type = cmp.Or(id.Type, Pruned) // a step must have a type
	c.Park = append(c.Park, Waiter{
		Identity: id, Slot: formerSlot(id, version), At: c.At, Apart: m.lineOf(&id).Type != "", Verdict: Ignored, Body: &Body{},
	})
}
