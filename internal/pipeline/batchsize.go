package pipeline

import (
	"math"
	"slices"
	"time"
)

const (
	// holdTarget is how long a typical commit may take for the sake of batching. On
	// a busy machine the slowest in a hundred takes about twice as long.
	holdTarget = 9 * time.Millisecond
	// The bounds of a batch, by weight. One below leanBatch is mostly overhead, and
	// gets up to three times as long.
	minBatch, leanBatch, maxBatch = weightUnit, 16 * weightUnit, 2000 * weightUnit
	// With two lanes, the store works on one batch while the next is made ready.
	minLanes = 2
	// laneStep is what one commit opens or closes. All that run at once tell the same
	// story, so a whole lane each would overshoot.
	laneStep = 1.0 / 3
	// probeEvery is how many commits each lane makes between probes.
	probeEvery = 24
	// keptSingles is enough for one of them to have met with no delay.
	keptSingles = 16
	// Batches under lightBatch gain nothing by waiting for company.
	lightBatch = 4 * weightUnit
)

// batchSizer decides how large commits are, and how many run at once, each in a lane.
// It compares each commit with the best that the store has shown:
//
//   - Its time beyond the shortest commit's is due to its weight. The size moves
//     towards the weight that would have taken the allowance.
//   - If its time for each unit of weight is near the least, and it did not queue,
//     commits are not in each other's way and lanes are added. Otherwise they are closed.
//
// The best can change, and cannot be seen under full load. So now and then a probe
// commits one entity by itself, and closes a quarter of the lanes.
type batchSizer struct {
	size, lanes float64
	maxLanes    int
	// singles are the times of the latest commits of one entity, or that were faster
	// still, and fixed is the shortest. pace is the least time for a unit of weight.
	fixed, pace float64
	singles     []float64
	// usual is the recent weight of a batch.
	usual float64
	// rounds counts the commits of each lane since the last probe.
	rounds float64
}

func newBatchSizer(maxLanes int) batchSizer {
	return batchSizer{size: minBatch, lanes: float64(min(minLanes, maxLanes)), maxLanes: maxLanes}
}

func (s *batchSizer) light() bool { return s.usual < lightBatch }

// allowance is the time that a commit may take beyond fixed. A distant store gets
// more, or it would do little but wait for the network.
func (s *batchSizer) allowance() float64 { return max(float64(holdTarget), 2*s.fixed) }

// bearable is the slowdown up to which commits are not in each other's way. Many lanes
// get more, since at twice the time they still do far more than a few.
func (s *batchSizer) bearable() float64 { return min(2, 1.25+s.lanes/32) }

// window is the weight that keeps every lane busy, with a batch to spare.
func (s *batchSizer) window() int { return (int(s.lanes) + 1) * int(s.size) }

// next returns the weight of the batch to start now, or 0 for none.
func (s *batchSizer) next(waiting, running, side int, sinceLast time.Duration) int {
	worthwhile := running == 0 || s.light() || float64(waiting) >= s.size/2
	stuck := float64(sinceLast) > 8*s.allowance()
	starts := worthwhile && running < int(s.lanes) || stuck && running+side < s.maxLanes
	switch {
	case !starts:
		return 0
	case s.rounds < probeEvery:
		s.rounds += 1 / s.lanes
		return int(s.size)
	}
	s.rounds = 0
	s.setLanes(s.lanes * 3 / 4)
	return minBatch
}

// learn takes in a commit, of whose time it spent queued waiting for its turn.
// That is no reason for smaller batches, but is one for fewer lanes.
func (s *batchSizer) learn(entities, weight int, took, queued time.Duration, waiting int) {
	w, worked := float64(weight), max(1, float64(took-queued))
	s.usual += (w - s.usual) / 8
	if entities == 1 || worked < s.fixed {
		s.singles = append(s.singles[max(0, len(s.singles)+1-keptSingles):], worked)
		s.fixed = slices.Min(s.singles)
	}
	used := max(0, worked-s.fixed) / s.allowance()
	s.resize(w, used)
	// A batch that could have been much larger has a poor pace for that reason alone.
	if used > 0.5 || w > maxBatch/2 {
		s.steer(worked/w, queued > took/4, float64(waiting) >= s.size/2)
	}
}

// resize follows a commit that used a share of the allowance. It averages logarithms,
// so that a stall moves the size little and a lasting change moves it soon. A commit
// counts as far as it filled its batch or its time.
func (s *batchSizer) resize(weight, used float64) {
	fits := weight / used
	fits = min(max(fits, min(3*fits, leanBatch)), max(s.size, 8*weight))
	say := min(1, max(weight/s.size, used)) / 4
	s.size = max(minBatch, min(maxBatch, s.size*math.Pow(fits/s.size, say)))
}

func (s *batchSizer) steer(pace float64, queued, backlog bool) {
	if s.pace == 0 || pace < s.pace {
		s.pace = pace
	} else if s.lanes <= minLanes { // no commit could have less in its way
		s.pace += (pace - s.pace) / 16
	}
	if queued || pace > s.bearable()*s.pace {
		s.setLanes(s.lanes - laneStep)
	} else if backlog {
		s.setLanes(s.lanes + laneStep)
	}
}

func (s *batchSizer) setLanes(n float64) { s.lanes = min(float64(s.maxLanes), max(minLanes, n)) }
