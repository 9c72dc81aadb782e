package sequence

import "math"

// Unknown is the Floor of an entity that was joined mid-life without a number:
// its numbering starts at the next one seen.
const Unknown Number = -2

// Position is how far an entity has come. Each field may be None.
type Position struct {
	// Last is the last number consumed.
	Last Number
	// High is the highest number seen, consumed or not.
	High Number
	// Floor is the number at or below which nothing is remembered, because the
	// entity was imported there or its history was pruned.
	Floor Number
}

// Start is the position of an entity that has seen nothing.
func Start() Position { return Position{Last: None, High: None, Floor: None} }

// Prior is what is remembered about the number of an arriving event.
type Prior struct {
	// Same: this very event was consumed, parked or rejected before.
	Same bool
	// Taken: a different event was consumed or parked under the number.
	Taken bool
	// Twin: that event has the same type, and no id tells the two apart.
	Twin bool
	// Skipped: the number was given up on.
	Skipped bool
}

// Verdict places an event relative to its entity's position.
type Verdict int

const (
	// Next may be consumed now.
	Next Verdict = iota
	// Early must wait for numbers that are already known to be outstanding.
	Early
	// Gap must wait, and is the first sign that some number is missing.
	Gap
	// Duplicate was seen before.
	Duplicate
	// Conflict bears a number that belongs to another event.
	Conflict
	// Stale bears a number that the entity has passed.
	Stale
	// BelowFirst bears a number that the producer is not expected to use.
	BelowFirst
)

func (v Verdict) String() string {
	return [...]string{"next", "early", "gap", "duplicate", "conflict", "stale", "below first"}[v]
}

// Rules are the expected-sequence rules of one kind of entity.
type Rules struct {
	Mode Mode
	// First is an entity's first number in Dense mode.
	First Number
}

// Classify judges an event numbered n. In Arrival mode n is not used.
func (r Rules) Classify(p Position, n Number, prior Prior) Verdict {
	switch {
	case prior.Same:
		return Duplicate
	case r.Mode == Arrival:
		return Next
	case prior.Skipped && !prior.Taken:
		// Before the floor: pruning must not pass off an event that was never
		// applied as a repeat.
		return Stale
	case n <= p.Floor:
		return Duplicate
	case r.Mode == Increasing:
		return classifyIncreasing(p, n, prior)
	case prior.Taken:
		return Conflict
	case n < r.First:
		return BelowFirst
	case n <= p.Last:
		return Stale
	case n == r.Expected(p):
		return Next
	case n-1 > max(p.High, r.First-1):
		return Gap
	default:
		return Early
	}
}

func classifyIncreasing(p Position, n Number, prior Prior) Verdict {
	switch {
	case n < p.High:
		return Stale
	case prior.Twin:
		return Conflict
	default:
		return Next
	}
}

// Expected returns the number that a Dense entity waits for.
func (r Rules) Expected(p Position) Number { return max(p.Last+1, r.First) }

// Join returns the position from which to judge n. It differs from p only
// while the floor is Unknown.
func (r Rules) Join(p Position, n Number) Position {
	switch {
	case p.Floor != Unknown, r.Mode == Dense && n < r.First:
	case r.Mode == Dense && n > r.First:
		p = Position{Last: n - 1, High: max(p.High, n-1), Floor: n - 1}
	default:
		p.Floor = None
	}
	return p
}

// Consume returns the position after the event numbered n. In Arrival mode, or
// for None, it counts events from 1 instead.
func (r Rules) Consume(p Position, n Number) Position {
	if r.Mode == Arrival || n == None {
		n = min(max(p.Last, 0), math.MaxInt64-1) + 1
	}
	p.Last, p.High = n, max(p.High, n)
	return p
}

// Import returns the position of an entity joined mid-life at last, or with nil
// at whatever number comes next.
func (r Rules) Import(last *Number) Position {
	switch {
	case last == nil:
		return Position{Last: None, High: None, Floor: Unknown}
	case r.Mode == Arrival:
		return Position{Last: *last, High: *last, Floor: None}
	}
	return Position{Last: *last, High: *last, Floor: *last}
}
