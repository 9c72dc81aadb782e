package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/entity"
)

const (
	// scrapeWait is the longest that a scrape waits for a fresh reading.
	scrapeWait  = 100 * time.Millisecond
	readTimeout = 10 * time.Second
	// A reading is kept for restFactor times as long as it took, within these
	// bounds, so that a large backlog does not keep the store busy.
	restFactor       = 20
	minRest, maxRest = time.Second, time.Minute
)

var (
	storeUpDesc        = describe("inorder_store_up", "1 if the latest reading of the store's gauges succeeded.")
	parkedDesc         = describe("inorder_parked_events", "Events parked in the store.")
	waitingDesc        = describe("inorder_waiting_entities", "Entities with parked events, by what stops them.", "reason")
	heldDesc           = describe("inorder_held_entities", "Entities that only an operator or a changed machine can free.")
	oldestGapDesc      = describe("inorder_oldest_gap_seconds", "Age of the oldest open gap, or 0.")
	oldestHeldDesc     = describe("inorder_oldest_held_seconds", "Age of the oldest hold, or 0.")
	oldestRetryDesc    = describe("inorder_oldest_retry_seconds", "Longest time that an event has kept failing, or 0.")
	deferredDesc       = describe("inorder_deferred_entities", "Entities with an event that their state does not allow yet.")
	oldestDeferredDesc = describe("inorder_oldest_deferred_seconds", "Longest time that an event has been deferred, or 0.")
	dueDesc            = describe("inorder_due_deadlines", "Deadlines that are due and not raised, by what they wait for.", "reason")
	oldestDueDesc      = describe("inorder_oldest_due_deadline_seconds", "Longest time that a due deadline has waited, or 0.", "reason")
	outboxDesc         = describe("inorder_oldest_outbox_seconds", "Age of the oldest unpublished message in the machine's store, or 0.")

	backlogDescs = []*prometheus.Desc{
		storeUpDesc, parkedDesc, waitingDesc, heldDesc, oldestGapDesc, oldestHeldDesc, oldestRetryDesc,
		deferredDesc, oldestDeferredDesc, dueDesc, oldestDueDesc, outboxDesc,
	}
)

// reading is what waited in the store at one time.
type reading struct {
	admin.Backlog
	oldestRetry, oldestMessage time.Time
}

func readerOf(a *admin.Admin, s consumer.Store) func(context.Context) (reading, error) {
	return func(ctx context.Context) (r reading, err error) {
		const retry = string(entity.WaitRetry)
		if r.oldestMessage, err = oldestMessage(ctx, s); err != nil {
			return r, err
		}
		if r.Backlog, err = a.Backlog(ctx); err != nil || r.Waits[retry] == 0 {
			return r, err
		}
		oldest, err := a.Stuck(ctx, retry, 1)
		if len(oldest) > 0 {
			r.oldestRetry = oldest[0].Wait.Since
		}
		return r, err
	}
}

// backlogCache stands between scrapes and the store. At most one read runs.
type backlogCache struct {
	read func(context.Context) (reading, error)

	mu      sync.Mutex
	latest  *reading // nil unless the last read succeeded
	expires time.Time
	busy    bool
}

// get returns the latest reading, or nil. Only the call that starts a read waits
// for it.
func (c *backlogCache) get() *reading {
	if c.claim() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			c.refresh()
		}()
		select {
		case <-done:
		case <-time.After(scrapeWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

func (c *backlogCache) claim() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := !c.busy && !time.Now().Before(c.expires)
	c.busy = c.busy || due
	return due
}

func (c *backlogCache) refresh() {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	began := time.Now()
	r, err := c.read(ctx)
	rest := min(max(restFactor*time.Since(began), minRest), maxRest)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest, c.expires, c.busy = &r, time.Now().Add(rest), false
	if err != nil {
		c.latest = nil // old values would outlast a repair in max() over replicas
	}
}

func (s sampler) backlog(r *reading) {
	if s.flag(storeUpDesc, r != nil); r == nil {
		return
	}
	s.gauge(parkedDesc, float64(r.Parked))
	s.gauge(heldDesc, float64(r.Held))
	for reason, n := range r.Waits {
		s.gauge(waitingDesc, float64(n), reason)
	}
	s.gauge(oldestGapDesc, age(r.OldestGap))
	s.gauge(oldestHeldDesc, age(r.OldestHeld))
	s.gauge(oldestRetryDesc, age(r.oldestRetry))
	s.gauge(deferredDesc, float64(r.Deferred))
	s.gauge(oldestDeferredDesc, age(r.OldestDeferred))
	s.gauge(dueDesc, float64(r.Deadlines.Lagging), admin.DeadlineLagging)
	s.gauge(dueDesc, float64(r.Deadlines.Delayed), admin.DeadlineDelayed)
	s.gauge(oldestDueDesc, age(r.Deadlines.OldestLagging), admin.DeadlineLagging)
	s.gauge(oldestDueDesc, age(r.Deadlines.OldestDelayed), admin.DeadlineDelayed)
	s.gauge(outboxDesc, age(r.oldestMessage))
}

func age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(0, time.Since(since).Seconds())
}
