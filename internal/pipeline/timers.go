package pipeline

import (
	"cmp"
	"context"
	"errors"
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
	machines []*upkeep
}

// upkeep is the timers' work for one machine.
type upkeep struct {
	*loop
	m *Machine
	// era is the one that the rest belongs to.
	era     *era
	horizon horizon
	pass    pass
	retry   *retry
	clearer *store.Clearer
	// leftToRead is what a rebuild had when it last looked.
	leftToRead int64
	// claimedTo is where the last claim of deadlines began, if it was full.
	claimedTo entity.Micros
	// choresRest is when those that have failed are tried again.
	choresRest entity.Micros
}

func newTimers(l *loop) *timers {
	t := &timers{loop: l}
	for _, m := range l.Machines {
		t.machines = append(t.machines, &upkeep{loop: l, m: m, era: m.era.Load()})
	}
	return t
}

// fenced returns the machine's entities, for as long as its era lasts.
func (u *upkeep) fenced() store.Entities { return u.entities(u.m).In(&u.era.Era) }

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
		for _, u := range t.machines {
			u.horizon = horizon{}
		}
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
	for _, u := range t.machines {
		n, again, err := u.poll(ctx)
		if errors.Is(err, store.ErrOutdated) {
			notify(t.refused)
		} else if err != nil && ctx.Err() == nil {
			t.log.warn("polling timers failed; trying again", "machine", u.m.Name, "error", err)
		}
		found, more = found+n, more || again && err == nil
	}
	return found, more && ctx.Err() == nil
}

func (u *upkeep) poll(ctx context.Context) (found int, more bool, err error) {
	current := u.m.era.Load()
	if !current.continues(u.era) {
		*u = upkeep{loop: u.loop, m: u.m}
	}
	u.era = current
	busy, err := u.doChores(ctx)
	if u.era.Stage.Open() {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		repaired, repairErr := u.repair(ctx)
		claimed, claimErr := u.claimWaits(ctx)
		raised, raiseErr := u.claimDeadlines(ctx)
		passing, passErr := u.stepPass(ctx)
		found, busy, err = repaired+claimed+raised, busy || passing, cmp.Or(repairErr, claimErr, raiseErr, passErr, err)
		more = claimed+raised >= maxClaim && !u.throttled.Load() || repaired >= store.RepairBatch
	}
	if busy || u.claimed.Load() >= maxClaimed {
		found++
	}
	return found, more, err
}

// claim wakes the entities whose timers find leases, unless too many are awake already.
func (u *upkeep) claim(find func(store.Lease) ([]store.Claimed, error)) (int, error) {
	if u.claimed.Load() >= maxClaimed {
		return 0, nil
	}
	lease := store.Lease{Owner: u.owner, Ends: u.micros() + entity.LeaseTime}
	found, err := find(lease)
	if len(found) > 0 {
		u.claimed.Add(int32(len(found)))
		u.post(func() { u.table.wake(u.m, found, lease.Ends) })
	}
	return len(found), err
}

func (u *upkeep) claimWaits(ctx context.Context) (int, error) {
	return u.claim(func(l store.Lease) ([]store.Claimed, error) {
		return u.fenced().ClaimWaits(ctx, u.micros(), l, maxClaim)
	})
}

// claimDeadlines takes those that were due by a time up to which the group has read.
func (u *upkeep) claimDeadlines(ctx context.Context) (int, error) {
	if !u.m.Timed() {
		return 0, nil
	}
	// The index keeps what was claimed until a vacuum, so a run of full claims does not start from its front each time.
	first := u.claimedTo
	anyDue := func(ctx context.Context, now entity.Micros) (_ bool, err error) {
		from := first
		if first, err = u.fenced().FirstDeadline(ctx, from, now); first == 0 && from != 0 && err == nil {
			first, err = u.fenced().FirstDeadline(ctx, 0, now)
		}
		return first != 0, err
	}
	n, err := u.whenRead(ctx, anyDue, func(es store.Entities, passed entity.Micros) (int, error) {
		return u.claim(func(l store.Lease) ([]store.Claimed, error) {
			return es.ClaimDeadlines(ctx, first, passed, l, maxDeadlines)
		})
	})
	if u.claimedTo = first; n < maxDeadlines {
		u.claimedTo = 0
	}
	return n, err
}

// repair carries out operators' requests, and skips the waits that are past hope.
func (u *upkeep) repair(ctx context.Context) (int, error) {
	entities := u.fenced()
	n, err := entities.CarryOut(ctx, u.micros)
	if err != nil || !u.m.SkipsGaps {
		return n, err
	}
	skipped, err := u.whenRead(ctx, entities.AnyOverdue, func(es store.Entities, passed entity.Micros) (int, error) {
		return es.SkipOverdue(ctx, passed, u.micros())
	})
	return n + skipped, err
}
