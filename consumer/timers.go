package consumer

import (
	"context"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
)

const (
	pollEvery = 200 * time.Millisecond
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
}

func newTimers(p *pipeline) *timers { return &timers{p, map[*machine]*horizon{}} }

func (t *timers) run(ctx context.Context) {
	for more := false; more || sleep(ctx, pollEvery); {
		_, more = t.poll(ctx)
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
	h, err := t.passedHorizon(ctx, target, m)
	if h == nil {
		return n, err
	}
	skipped, err := target.SkipOverdue(ctx, h.at)
	if err == nil && skipped < repair.Batch {
		delete(t.horizons, m)
	}
	return n + skipped, err
}

// passedHorizon returns the machine's horizon if the group has passed it. It
// sets one if a gap is overdue and there is none.
func (t *timers) passedHorizon(ctx context.Context, target repair.Target, m *machine) (*horizon, error) {
	h := t.horizons[m]
	if h == nil {
		if overdue, err := target.AnyOverdue(ctx); !overdue {
			return nil, err
		}
		ends, err := t.cfg.Source.Ends(ctx, m.Topics)
		if err != nil {
			return nil, err
		}
		h = &horizon{at: target.Now, ends: ends}
		t.horizons[m] = h
	}
	stored, err := store.ReadCheckpoints(ctx, t.store, t.cfg.Source.Group())
	if err != nil {
		return nil, err
	}
	for partition, end := range h.ends {
		if stored[partition].Offset < end {
			return nil, nil
		}
	}
	return h, nil
}
