package consumertest

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Faults says what goes wrong on the way to a consumer. Each rate is a chance for
// every event, from 0 to 1.
type Faults struct {
	// Seed decides everything: the same seed and input give the same result.
	Seed uint64
	// Delay moves an event to some later place.
	Delay float64
	// Repeat adds a copy at some later place.
	Repeat float64
	// Drop leaves an event out.
	Drop float64
}

// Scramble returns events or records as a bad network would deliver them, and
// those that it dropped. The input is not changed.
func Scramble[T any](events []T, f Faults) (delivered, dropped []T) {
	type arrival struct {
		at    float64
		index int
	}
	random := rand.New(rand.NewPCG(f.Seed, 0))
	later := func(at float64) float64 { return at + 1 + random.Float64()*max(0, float64(len(events))-at) }
	var arrivals []arrival
	for i, event := range events {
		if random.Float64() < f.Drop {
			dropped = append(dropped, event)
			continue
		}
		at := float64(i)
		if random.Float64() < f.Delay {
			at = later(at)
		}
		if arrivals = append(arrivals, arrival{at, i}); random.Float64() < f.Repeat {
			arrivals = append(arrivals, arrival{later(at), i})
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	for _, a := range arrivals {
		delivered = append(delivered, events[a.index])
	}
	return delivered, dropped
}
