package consumer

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

// pace sizes batches so that row locks stay short, and follows the load with the
// number of commits that run at once. It adds lanes for as long as that leaves
// the time per event flat, as when statements wait for something. Where they
// compete for the processor, or for rows, it gives them up again.
type pace struct {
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

func newPace(maxLanes int) pace {
	return pace{size: minBatch, lanes: min(minLanes, maxLanes), maxLanes: maxLanes}
}

func (p *pace) light() bool { return p.usual < lightBatch }

func (p *pace) target() time.Duration { return max(holdTarget, 2*p.fixed) }

// worthwhile is the smallest batch that is not mostly overhead.
func (p *pace) worthwhile() int {
	return max(minBatch, int(p.size*min(1, max(0.5, 4*float64(p.fixed)/float64(p.target())))))
}

// next returns the weight of the batch to start now, or 0 for none.
func (p *pace) next(waiting, running, side int, sinceLast time.Duration) int {
	switch {
	case running == 0 && p.lanes <= minLanes:
		return int(p.size)
	case running == 0, running < p.lanes && waiting >= p.worthwhile():
		return min(int(p.size), max(p.worthwhile(), waiting/(p.lanes-running)))
	case p.light() && running < min(lightLanes, p.maxLanes):
		return int(p.size)
	case running+side < p.maxLanes && sinceLast > 8*p.target():
		return int(p.size) // the others are stuck
	}
	return 0
}

// learn takes in a commit, of whose time it spent queued waiting for its turn.
// That is no reason for smaller batches, but is one for fewer lanes.
func (p *pace) learn(weight int, took, queued time.Duration, waiting int) {
	p.usual += (float64(weight) - p.usual) / 8
	if worked := took - queued; p.fixed == 0 || worked < p.fixed {
		p.fixed = worked
	} else if p.size == minBatch {
		p.fixed += (worked - p.fixed) / 8 // the store itself may have become slower
	}
	if 4*weight < p.worthwhile() && took-queued < p.target() {
		return // too small to say anything about larger ones
	}
	p.spent = 0.9*p.spent + float64(took-queued-p.fixed)
	p.done = 0.9*p.done + float64(weight)
	fits := p.done * float64(p.target()) / max(1, p.spent)
	fits = max(fits, min(3*fits, leanBatch))
	if p.size = max(minBatch, min(maxBatch, fits, max(p.size, 2*float64(weight)))); p.size >= 2*float64(weight) && waiting > weight {
		return // batches are still growing, which would pass for a gain from lanes
	}

	r := &p.round
	r.commits, r.weight, r.took = r.commits+1, r.weight+weight, r.took+took
	if waiting >= p.worthwhile() {
		r.backlogged++
	}
	if r.commits >= max(6, p.lanes) {
		p.steer(float64(r.took)/float64(r.weight), 2*r.backlogged > r.commits)
		r.commits, r.weight, r.took, r.backlogged = 0, 0, 0, 0
	}
}

func (p *pace) steer(cost float64, backlog bool) {
	switch {
	case p.ideal == 0 || cost < p.ideal:
		p.ideal = cost
	case p.lanes <= minLanes:
		p.ideal += (cost - p.ideal) / 2
	}
	// Many lanes at a somewhat higher cost still do far more than a few.
	bearable := p.ideal * (1.2 + min(0.8, float64(p.lanes)/40))
	if p.patience--; p.size < slowBatch {
		p.patience, p.setbacks = 0, 0
	}
	switch {
	case cost > bearable && p.lanes > minLanes:
		// Falling back a little too far finds out whether ideal could be lower.
		p.lanes = max(minLanes, int(0.8*float64(p.lanes)*bearable/cost))
		if p.lanes == minLanes { // more were no use, so try them less often
			p.setbacks++
			p.patience = 2 << min(p.setbacks+1, 6)
		}
	case backlog && cost <= bearable && p.patience <= 0:
		p.lanes = min(p.maxLanes, p.lanes+max(1, p.lanes/2))
	}
}
