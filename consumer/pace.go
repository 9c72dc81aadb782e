package consumer

import "time"

const (
	// holdTarget is how long a commit's rows may stay locked for the sake of
	// batching, beyond what any commit takes.
	holdTarget = 10 * time.Millisecond
	// The bounds of a batch, by weight.
	minBatch, firstBatch, maxBatch = weightUnit, 64 * weightUnit, 2000 * weightUnit
	minLanes                       = 2
)

// pace sizes batches so that row locks stay short, and follows the load with the
// number of commits that run at once. It adds lanes for as long as that leaves
// the time per event flat, as when statements wait for something. Where they
// compete for the processor, or for rows, it gives them up again.
type pace struct {
	size            float64
	lanes, maxLanes int
	// fixed is the shortest commit seen lately.
	fixed time.Duration
	// cost is the recent time per unit of weight, and ideal the same when
	// commits do not get in each other's way.
	cost, ideal float64
	samples     int
}

func newPace(maxLanes int) pace {
	return pace{size: firstBatch, lanes: min(minLanes, maxLanes), maxLanes: maxLanes}
}

func (p *pace) allowed() time.Duration { return p.fixed + max(holdTarget, 2*p.fixed) }

// worthwhile is the smallest batch that is not mostly overhead.
func (p *pace) worthwhile() int {
	return max(minBatch, int(p.size*min(1, 4*float64(p.fixed)/float64(p.allowed()))))
}

// next returns the weight of the batch to start now, or 0 for none.
func (p *pace) next(waiting, running, side int, sinceLast time.Duration) int {
	switch {
	case running == 0 && p.lanes <= minLanes:
		return int(p.size)
	case running == 0, running < p.lanes && waiting >= p.worthwhile():
		return min(int(p.size), max(p.worthwhile(), waiting/(p.lanes-running)))
	case running+side < p.maxLanes && sinceLast > 4*p.allowed():
		return int(p.size) // the others are stuck
	}
	return 0
}

func (p *pace) learn(weight int, took time.Duration, waiting int) {
	if p.fixed == 0 || took < p.fixed {
		p.fixed = took
	}
	allowed, full := p.allowed(), float64(weight) >= p.size
	switch {
	case took > allowed && p.size == minBatch:
		p.fixed += (took - p.fixed) / 8 // the store itself has become slower
	case took > allowed && float64(weight) >= p.size/4:
		p.size = max(minBatch, p.size*max(0.7, float64(allowed)/float64(took)))
	case full:
		p.size = min(maxBatch, p.size*min(1.25, float64(allowed)/float64(took+1)))
	}
	if weight >= p.worthwhile() {
		p.steer(float64(took)/float64(weight), waiting >= p.worthwhile())
	}
}

func (p *pace) steer(cost float64, backlog bool) {
	if p.cost == 0 {
		p.cost = cost
	}
	p.cost += (cost - p.cost) / 8
	if p.lanes <= minLanes || p.cost < p.ideal {
		p.ideal = p.cost
	}
	if p.samples++; p.samples < max(8, p.lanes) {
		return
	}
	p.samples = 0
	step := max(1, p.lanes/4)
	if p.cost > 1.5*p.ideal {
		p.lanes = max(min(minLanes, p.maxLanes), p.lanes-step)
	} else if backlog && p.cost < 1.25*p.ideal {
		p.lanes = min(p.maxLanes, p.lanes+step)
	}
}
