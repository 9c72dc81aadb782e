package pipeline

import (
	"sync/atomic"

	"github.com/inorder/inorder/internal/entity"
)

// Counters are a machine's totals, as consumer.Counts describes them.
type Counters struct {
	Events, Violations  Tally
	Fenced, Truncations atomic.Int64
}

// NewCounters returns counters at zero.
func NewCounters() *Counters {
	return &Counters{
		Events: newTally(entity.Applied, entity.Ignored, entity.Rejected, entity.Duplicate, entity.Parked,
			entity.Malformed, entity.Tombstone, entity.Forgotten),
		Violations: newTally(entity.Gap, entity.GapTimeout, entity.Conflict, entity.Stale, entity.UnknownEvent,
			entity.IllegalTransition, entity.PartitionChange, entity.EarlyEvent),
	}
}

func (c *Counters) add(change *entity.Change) {
	for i := range change.Steps {
		if outcome := change.Steps[i].Outcome; outcome != entity.Rejected {
			c.Events.add(outcome, 1)
		}
	}
	if change.OnlyRow {
		return
	}
	c.Events.add(entity.Rejected, len(change.Rejections))
	c.Events.add(entity.Parked, len(change.Park))
	c.Events.add(entity.Duplicate, change.Duplicates)
	c.Events.add(entity.Forgotten, change.Forgotten)
	for _, v := range change.Violations {
		c.Violations.add(v.Kind, 1)
	}
}

// Tally is a fixed set of named counters.
type Tally map[string]*atomic.Int64

func newTally(names ...string) Tally {
	t := Tally{}
	for _, name := range names {
		t[name] = new(atomic.Int64)
	}
	return t
}

func (t Tally) add(name string, n int) {
	if n > 0 {
		t[name].Add(int64(n))
	}
}

// Read returns the values.
func (t Tally) Read() map[string]int64 {
	values := make(map[string]int64, len(t))
	for name, n := range t {
		values[name] = n.Load()
	}
	return values
}
