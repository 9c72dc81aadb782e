package store

import (
	"slices"
	"sync/atomic"
	"time"
)

// precautionLasts is how long one is kept after the trouble that called for it.
const precautionLasts = 2 * time.Second

// Precaution is one that a driver's batches take for a while. It affects only speed.
type Precaution struct{ until atomic.Int64 }

// Set has it taken from now on.
func (p *Precaution) Set() { p.until.Store(time.Now().Add(precautionLasts).UnixNano()) }

// IsSet reports whether it is still to be taken.
func (p *Precaution) IsSet() bool { return time.Now().UnixNano() < p.until.Load() }

// Sideline handles a claim that waited for a row. Only the insert of a new
// entity can wait for long, and nothing says which one did.
func Sideline(changes []*Change) {
	created := slices.DeleteFunc(Undecided(changes), func(c *Change) bool { return !c.Creates() })
	if len(created) == 0 {
		created = changes
	}
	Decide(created, Busy)
}
