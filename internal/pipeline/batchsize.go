package pipeline

import "time"

const (
	// holdTarget is how long, on average, a commit may take for the sake of
	// batching, beyond what any commit takes.
	holdTarget = 9 * time.Millisecond
	// The bounds of a batch, by weight.
	minBatch, maxBatch = weightUnit, 2000 * weightUnit
	minLanes           = 2
	// Where less than slowBatch fits, statements are slow, and lanes always worth a try.
	slowBatch = 50 * weightUnit
	// A commit of less than leanBatch is mostly overhead, so it may take longer.
	leanBatch = 16 * weightUnit
	// Under light load there is nothing to gain by waiting for company, so up to
	// lightLanes commits start at once.
	lightLanes, lightBatch = 4, 4 * weightUnit
)

// batchSizer sizes batches so that row locks stay short, and follows the load with the
// number of commits that run at once. It adds lanes for as long as that leaves
// the time per event flat, as when statements wait for something. Where they
// compete for the processor, or for rows, it gives them up again.
type batchSizer struct {
	// size starts at one event, whose commit shows what is fixed.
	size            float64
	lanes, maxLanes int
	// usual is the recent weight of a batch.
	usual float64
	// fixed is about the least that any commit takes.
	fixed time.Duration
	// spent and done are decaying sums of the time beyond that, and of weight.
	spent, done float64

	// The current round of commits, by which lanes are judged.
	round struct {
		commits, weight, backlogged int
		took                        time.Duration
	}
	// ideal is the time per unit of weight when commits are not in each other's way.
	ideal float64
	// patience counts the rounds until more lanes are tried again.
	patience, setbacks int
}

func newBatchSizer(maxLanes int) batchSizer {
	return batchSizer{size: minBatch, lanes: min(minLanes, maxLanes), maxLanes: maxLanes}
}

func (s *batchSizer) light() bool { return s.usual < lightBatch }

func (s *batchSizer) target() time.Duration { return max(holdTarget, 2*s.fixed) }

// worthwhile is the smallest batch that is not mostly overhead.
func (s *batchSizer) worthwhile() int {
	return max(minBatch, int(s.size*min(1, max(0.5, 4*float64(s.fixed)/float64(s.target())))))
}

// next returns the weight of the batch to start now, or 0 for none.
func (s *batchSizer) next(waiting, running, side int, sinceLast time.Duration) int {
	switch {
	case running == 0 && s.lanes <= minLanes:
		return int(s.size)
	case running == 0, running < s.lanes && waiting >= s.worthwhile():
		return min(int(s.size), max(s.worthwhile(), waiting/(s.lanes-running)))
	case s.light() && running < min(lightLanes, s.maxLanes):
		return int(s.size)
	case running+side < s.maxLanes && sinceLast > 8*s.target():
		return int(s.size) // the others are stuck
	}
	return 0
}

// learn takes in a commit, of whose time it spent queued waiting for its turn.
// That is no reason for smaller batches, but is one for fewer lanes.
func (s *batchSizer) learn(weight int, took, queued time.Duration, waiting int) {
	s.usual += (float64(weight) - s.usual) / 8
	if worked := took - queued; s.fixed == 0 || worked < s.fixed {
		s.fixed = worked
	} else if s.size == minBatch {
		s.fixed += (worked - s.fixed) / 8 // the store itself may have become slower
	}
	if 4*weight < s.worthwhile() && took-queued < s.target() {
		return // too small to say anything about larger ones
	}
	s.spent = 0.9*s.spent + float64(took-queued-s.fixed)
	s.done = 0.9*s.done + float64(weight)
	fits := s.done * float64(s.target()) / max(1, s.spent)
	fits = max(fits, min(3*fits, leanBatch))
	if s.size = max(minBatch, min(maxBatch, fits, max(s.size, 2*float64(weight)))); s.size >= 2*float64(weight) && waiting > weight {
		return // batches are still growing, which would pass for a gain from lanes
	}

	r := &s.round
	r.commits, r.weight, r.took = r.commits+1, r.weight+weight, r.took+took
	if waiting >= s.worthwhile() {
		r.backlogged++
	}
	if r.commits >= max(6, s.lanes) {
		s.steer(float64(r.took)/float64(r.weight), 2*r.backlogged > r.commits)
		r.commits, r.weight, r.took, r.backlogged = 0, 0, 0, 0
	}
}

func (s *batchSizer) steer(cost float64, backlog bool) {
	switch {
	case s.ideal == 0 || cost < s.ideal:
		s.ideal = cost
	case s.lanes <= minLanes:
		s.ideal += (cost - s.ideal) / 2
	}
	// Many lanes at a somewhat higher cost still do far more than a few.
	bearable := s.ideal * (1.2 + min(0.8, float64(s.lanes)/40))
	if s.patience--; s.size < slowBatch {
		s.patience, s.setbacks = 0, 0
	}
	switch {
	case cost > bearable && s.lanes > minLanes:
		// Falling back a little too far finds out whether ideal could be lower.
		s.lanes = max(minLanes, int(0.8*float64(s.lanes)*bearable/cost))
		if s.lanes == minLanes { // more were no use, so try them less often
			s.setbacks++
			s.patience = 2 << min(s.setbacks+1, 6)
		}
	case backlog && cost <= bearable && s.patience <= 0:
		s.lanes = min(s.maxLanes, s.lanes+max(1, s.lanes/2))
	}
}
