package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const (
	pollEvery = 200 * time.Millisecond
	pollSoon  = 5 * time.Millisecond
	maxClaim  = 500
	// maxClaimed bounds the entities that timers bring into memory.
	maxClaimed = 4000
	// endsLast is how long the ends of the partitions are trusted not to have been cut back.
	endsLast = 10 * time.Second
)

// timers finds what is due in the store: retries, gap timeouts, entities that this
// definition of a machine may free, and operators' requests. Any consumer may act on any.
type timers struct {
	*loop
	horizons map[*Machine]*horizon
}

// horizon is where a machine's partitions ended at some time. Once the group has
// passed all of that, an event that was missing then is not merely late in a log.
type horizon struct {
	at    entity.Micros
	ends  map[stream.Partition]stream.Offset
	asked time.Time
	// passed is the time of the last one that the group has passed, in session.
	passed  entity.Micros
	session *session
}

func newTimers(l *loop) *timers { return &timers{l, map[*Machine]*horizon{}} }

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
		repaired, err := t.repair(limited, m)
		claimed, claimErr := t.claim(limited, m)
		if err = cmp.Or(err, claimErr); err != nil && ctx.Err() == nil {
			t.log.warn("polling timers failed; trying again", "machine", m.Name, "error", err)
		}
		found += repaired + claimed
		more = more || err == nil && (claimed >= maxClaim && !t.throttled.Load() || repaired >= store.RepairBatch)
	}
	return found, more && ctx.Err() == nil
}

// claim wakes entities whose timers are due.
func (t *timers) claim(ctx context.Context, m *Machine) (int, error) {
	if t.claimed.Load() >= maxClaimed {
		return 0, nil
	}
	now := t.micros()
	lease := store.Lease{Owner: t.owner, Ends: now + entity.LeaseTime}
	keys, err := t.entities(m).ClaimWaits(ctx, now, lease, maxClaim)
	if len(keys) > 0 {
		t.claimed.Add(int32(len(keys)))
		t.post(func() { t.table.wake(m, keys, lease.Ends) })
	}
	return len(keys), err
}

// repair carries out operators' requests, and skips the gaps that are past hope.
func (t *timers) repair(ctx context.Context, m *Machine) (int, error) {
	entities, now := t.entities(m), t.micros()
	n, err := entities.CarryOut(ctx, t.micros)
	if err != nil || !m.SkipsGaps {
		return n, err
	}
	h := t.horizons[m]
	if s := t.session.Load(); h == nil || h.session != s { // a restored store has passed nothing
		h = &horizon{session: s}
		t.horizons[m] = h
	}
	if overdue, err := entities.AnyOverdue(ctx, now); !overdue {
		return n, err
	}
	if err = t.advance(ctx, h, m, now); h.passed == 0 {
		return n, err
	}
	skipped, skipErr := entities.SkipOverdue(ctx, h.passed, now)
	return n + skipped, errors.Join(err, skipErr)
}

// advance notes where the partitions end now, unless the group has yet to get to
// where they ended before.
func (t *timers) advance(ctx context.Context, h *horizon, m *Machine, now entity.Micros) error {
	if h.at == 0 || time.Since(h.asked) > endsLast {
		ends, err := t.Source.Ends(ctx, m.Topics)
		if err != nil {
			return err
		}
		if h.asked = time.Now(); h.at == 0 {
			h.at, h.ends = now, ends
		}
		for partition, end := range ends {
			h.ends[partition] = min(h.ends[partition], end)
		}
	}
	stored, err := store.ReadCheckpoints(ctx, t.Store, t.Source.Group())
	if err != nil {
		return err
	}
	for partition, end := range h.ends {
		if stored[partition].Offset < end {
			return nil
		}
	}
	h.passed, h.at = h.at, 0
	return nil
}
