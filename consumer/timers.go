package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
)

const (
	pollEvery = 200 * time.Millisecond
	pollSoon  = 5 * time.Millisecond
	maxClaim  = 500
	// maxClaimed bounds the entities that timers bring into memory.
	maxClaimed = 4000
)

// timers finds what is due in the store: retries, gap timeouts, entities that a
// changed machine may free, and operators' requests. Any consumer may act on any.
type timers struct {
	*pipeline
	horizons map[*machine]*horizon
}

// horizon is where a machine's partitions ended at some time. Once the group has
// passed all of that, an event that was missing then is not merely late in a log.
type horizon struct {
	at   int64
	ends map[stream.Partition]stream.Offset
	// passed is the time of the last one that the group has passed, in session.
	passed  int64
	session *session
}

func newTimers(p *pipeline) *timers { return &timers{p, map[*machine]*horizon{}} }

func (t *timers) run(ctx context.Context) {
	// What was just found tends to make more due, such as an entity's next gap.
	for wait := pollEvery; delay.For(ctx, wait); {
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
	if t.cfg.NoTimers {
		return 0, false
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for _, m := range t.machines {
		repaired, err := t.repair(limited, m)
		claimed, full, claimErr := t.claim(limited, m)
		if err == nil {
			err = claimErr
		}
		if err != nil && ctx.Err() == nil {
			t.log.warn("polling timers failed; trying again", "machine", m.Name, "error", err)
		}
		found, more = found+repaired+claimed, more || err == nil && (full || repaired >= repair.Batch)
	}
	return found, more && ctx.Err() == nil
}

// claim wakes entities whose timers are due.
func (t *timers) claim(ctx context.Context, m *machine) (n int, more bool, err error) {
	now := t.cfg.Now().UnixMicro()
	if t.claimed.Load() >= maxClaimed {
		return 0, false, nil
	}
	refs, err := store.ClaimWaits(ctx, t.store, m.Name, now, m.rules,
		store.Lease{Owner: t.owner, Until: now + leaseTime.Microseconds()}, maxClaim)
	if err != nil || len(refs) == 0 {
		return 0, false, err
	}
	woken := make(chan struct{})
	t.post(func() {
		defer close(woken)
		for _, ref := range refs {
			e := t.entity(m, ref.Key)
			if !e.claimed {
				t.claimed.Add(1)
			}
			e.claimed, e.woken, e.pending, e.leased = true, true, true, t.now
			t.step(e)
		}
	})
	<-woken
	return len(refs), len(refs) >= maxClaim && !t.throttled.Load(), nil
}

// repair carries out operators' requests, and skips the gaps that are past hope.
func (t *timers) repair(ctx context.Context, m *machine) (int, error) {
	target := repair.Target{Store: t.store, Machine: m.Name, Rules: m.sequence, Now: t.cfg.Now().UnixMicro()}
	n, err := target.CarryOut(ctx)
	if err != nil || m.Sequence.OnGapTimeout != config.Skip {
		return n, err
	}
	h := t.horizons[m]
	if s := t.session.Load(); h == nil || h.session != s { // a restored store has passed nothing
		h = &horizon{session: s}
		t.horizons[m] = h
	}
	if overdue, err := target.AnyOverdue(ctx); !overdue {
		return n, err
	}
	err = t.advance(ctx, h, m, target.Now)
	skipped, skipErr := target.SkipOverdue(ctx, h.passed)
	return n + skipped, errors.Join(err, skipErr)
}

// advance notes where the partitions end now, unless the group has yet to get to
// where they ended before.
func (t *timers) advance(ctx context.Context, h *horizon, m *machine, now int64) error {
	if h.at == 0 {
		ends, err := t.cfg.Source.Ends(ctx, m.Topics)
		if err != nil {
			return err
		}
		h.at, h.ends = now, ends
	}
	stored, err := store.ReadCheckpoints(ctx, t.store, t.cfg.Source.Group())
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
