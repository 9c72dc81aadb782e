// Package sequence holds the rules that say whether an entity's event is next,
// early, late or a repeat. It decides from values and does no I/O.
package sequence

// Number is an event's place in its entity's order, from 0 to 2^63-1.
type Number int64

// None stands where there is no number, as for an entity that has consumed
// nothing.
const None Number = -1

// Mode is what a producer promises about its numbers.
type Mode string

const (
	// Dense numbers rise by one for each event of an entity, so a missing
	// event shows as a gap.
	Dense Mode = "dense"
	// Increasing numbers never fall, but may skip and tie: versions,
	// timestamps, log positions.
	Increasing Mode = "increasing"
	// Arrival means no numbers: the partition's order is the order.
	Arrival Mode = "arrival"
)
