package consumer

import (
	"time"

	"github.com/inorder/inorder/internal/pipeline"
	"github.com/inorder/inorder/lock"
)

// RowLock is the resource under which entity row locks are measured.
const RowLock = pipeline.RowLock

// Observer receives timings. Its methods are called concurrently and must not
// block.
type Observer interface {
	lock.Observer
	// Handled reports one run of a handler or hook.
	Handled(machine string, d time.Duration)
	// Committed reports one group commit and the entities in it.
	Committed(entities int, d time.Duration)
}

type noObserver struct{}

func (noObserver) Requested(string, int, int)         {}
func (noObserver) Waited(string, time.Duration)       {}
func (noObserver) Held(string, time.Duration)         {}
func (noObserver) TimedOut(string, lock.TimeoutCause) {}
func (noObserver) Handled(string, time.Duration)      {}
func (noObserver) Committed(int, time.Duration)       {}

// Stats is what one consumer has done and is doing.
type Stats struct {
	Machines map[string]Counts
	Flow
}

// Counts are a machine's totals since New. They rise after the commit, so a
// crash or a lost reply can leave them low, never high.
type Counts struct {
	// Events counts by outcome: applied, ignored, rejected, duplicate,
	// malformed, tombstone, forgotten, and parked, which is followed by one of the others.
	Events map[string]int64
	// Violations counts by kind: gap, gap_timeout, conflict, stale,
	// unknown_event, illegal_transition, early_event and partition_change.
	Violations map[string]int64
	// Fenced counts writes that the store refused as outdated.
	Fenced int64
	// Truncations counts the times that a partition turned out to have lost
	// records which had been read.
	Truncations int64
}

// Flow is the state of the pipeline, at most a quarter of a second old.
type Flow struct {
	Running bool
	// Lag counts, by topic, the offsets in this consumer's partitions that lack
	// a durable outcome. MachineLag has the same for each machine: where several
	// read a topic, one may be catching up.
	Lag        map[string]int64
	MachineLag map[string]map[string]int64
	// Rebuilding has the machines that are being rebuilt, each with its stage: "finishing",
	// "clearing" or "replaying".
	Rebuilding map[string]string
	// Active is the number of entities with work in flight.
	Active int
	// CaughtUp says that the consumer has its partitions, has read each to its
	// end, and has no work in flight.
	CaughtUp bool
	// Throttled says that reading is slowed because most handlers fail.
	Throttled bool
	// Progress is when a record or a parked event last got an outcome, or else
	// when Run started.
	Progress time.Time
	// Alive is when the consumer last made progress or had nothing to wait for.
	// Parked events hold up only their own entities, and do not count as waiting.
	Alive time.Time
	// StoreErr is the store's latest error, until it works again.
	StoreErr error
}

// Stats may be called at any time, from any goroutine.
func (c *Consumer) Stats() Stats {
	s := Stats{Machines: map[string]Counts{}, Flow: *c.flow.Load()}
	for _, m := range c.machines {
		s.Machines[m.Name] = Counts{
			Events: m.counters.Events.Read(), Violations: m.counters.Violations.Read(),
			Fenced: m.counters.Fenced.Load(), Truncations: m.counters.Truncations.Load(),
		}
	}
	return s
}
