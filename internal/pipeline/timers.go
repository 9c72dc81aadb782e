package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const (
	pollEvery              = 200 * time.Millisecond
	pollSoon               = 5 * time.Millisecond
	maxClaim, maxDeadlines = 500, 2000
	// maxClaimed bounds the entities that timers bring into memory.
	maxClaimed = 4000
)

// timers finds what is due in the store: retries, gap timeouts, deadlines, entities that this
// definition of a machine may free, and operators' requests. Any consumer may act on any.
type timers struct {
	*loop
	horizons map[*Machine]*horizon
	passes   map[*Machine]pass
	retries  map[*Machine]*retry
	// claimedTo is where the last claim of deadlines began, if it was full.
	claimedTo map[*Machine]entity.Micros
}

func newTimers(l *loop) *timers {
	return &timers{l, map[*Machine]*horizon{}, map[*Machine]pass{}, map[*Machine]*retry{}, map[*Machine]entity.Micros{}}
}

// run polls while reading lasts. The end of a finite source lets a poll finish: one that
// was cut off could leave locks and leases behind, and runDue would pass those entities by.
func (t *timers) run(ctx, reading context.Context) {
	// What was just found tends to make more due, such as an entity's next gap.
	for wait := pollEvery; sleep(reading, t.rt, wait); {
		switch found, more := t.poll(ctx); {
		case more:
			wait = 0
		case found > 0 && !t.throttled.Load():
			wait = pollSoon
		default:
			wait = min(pollEvery, max(pollSoon, 2*wait))
		}
	}
}

// runDue finishes, after a finite source, all that is due.
func (t *timers) runDue(ctx context.Context) {
	for ctx.Err() == nil && t.waitIdle(ctx) {
		clear(t.horizons)
		if found, _ := t.poll(ctx); found == 0 {
			return
		}
	}
}

// poll reports how much it found, and whether to ask again at once.
func (t *timers) poll(ctx context.Context) (found int, more bool) {
	if t.NoTimers {
		return 0, false
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for _, m := range t.Machines {
		repaired, repairErr := t.repair(limited, m)
		claimed, claimErr := t.claimWaits(limited, m)
		raised, raiseErr := t.claimDeadlines(limited, m)
		passing, passErr := t.stepPass(limited, m)
		retrying, retryErr := t.retryMalformed(limited, m)
		err := cmp.Or(repairErr, claimErr, raiseErr, passErr, retryErr)
		if err != nil && ctx.Err() == nil {
			t.log.warn("polling timers failed; trying again", "machine", m.Name, "error", err)
		}
		if found += repaired + claimed + raised; passing || retrying || t.claimed.Load() >= maxClaimed {
			found++
		}
		more = more || err == nil && (claimed+raised >= maxClaim && !t.throttled.Load() || repaired >= store.RepairBatch)
	}
	return found, more && ctx.Err() == nil
}

// claim wakes the entities whose timers find leases, unless too many are awake already.
func (t *timers) claim(m *Machine, find func(store.Lease) ([]store.Claimed, error)) (int, error) {
	if t.claimed.Load() >= maxClaimed {
		return 0, nil
	}
	lease := store.Lease{Owner: t.owner, Ends: t.micros() + entity.LeaseTime}
	found, err := find(lease)
	if len(found) > 0 {
		t.claimed.Add(int32(len(found)))
		t.post(func() { t.table.wake(m, found, lease.Ends) })
	}
	return len(found), err
}

func (t *timers) claimWaits(ctx context.Context, m *Machine) (int, error) {
	return t.claim(m, func(l store.Lease) ([]store.Claimed, error) {
		return t.entities(m).ClaimWaits(ctx, t.micros(), l, maxClaim)
	})
}

// claimDeadlines takes those that were due by a time up to which the group has read.
func (t *timers) claimDeadlines(ctx context.Context, m *Machine) (int, error) {
	if !m.Table.HasDeadlines() {
		return 0, nil
	}
	// The index keeps what was claimed until a vacuum, so a run of full claims does not start from its front each time.
	first := t.claimedTo[m]
	anyDue := func(ctx context.Context, now entity.Micros) (_ bool, err error) {
		from := first
		if first, err = t.entities(m).FirstDeadline(ctx, from, now); first == 0 && from != 0 && err == nil {
			first, err = t.entities(m).FirstDeadline(ctx, 0, now)
		}
		return first != 0, err
	}
	n, err := t.whenRead(ctx, m, anyDue, func(es store.Entities, passed entity.Micros) (int, error) {
		return t.claim(m, func(l store.Lease) ([]store.Claimed, error) {
			return es.ClaimDeadlines(ctx, first, passed, l, maxDeadlines)
		})
	})
	if t.claimedTo[m] = first; n < maxDeadlines {
		delete(t.claimedTo, m)
	}
	return n, err
}

// repair carries out operators' requests, and skips the waits that are past hope.
func (t *timers) repair(ctx context.Context, m *Machine) (int, error) {
	entities := t.entities(m)
	n, err := entities.CarryOut(ctx, t.micros)
	if err != nil || !m.SkipsGaps {
		return n, err
	}
	skipped, err := t.whenRead(ctx, m, entities.AnyOverdue, func(es store.Entities, passed entity.Micros) (int, error) {
		return es.SkipOverdue(ctx, passed, t.micros())
	})
	return n + skipped, err
}
