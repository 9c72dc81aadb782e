package redislock

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
)

const (
	// A waiter's delay is random, below a limit that doubles between these.
	minBackoff = 2 * time.Millisecond
	maxBackoff = 64 * time.Millisecond
	// When a majority has answered but disagrees, the rest get a little longer.
	// A waiter can afford less, since it will ask again.
	waiterGrace = 5 * time.Millisecond
	finalGrace  = 100 * time.Millisecond
)

// redlock is the backend on a majority of independent masters.
type redlock struct {
	nodes  []*node
	prefix string
	ttl    time.Duration
}

func newRedlock(masters []*redis.Client, cfg lock.Config) *redlock {
	r := &redlock{prefix: keyPrefix(cfg), ttl: cfg.TTL}
	for _, master := range masters {
		r.nodes = append(r.nodes, newNode(master, cfg.TTL, ""))
	}
	return r
}

func (r *redlock) Close() { closeNodes(r.nodes...) }

func (r *redlock) Acquire(ctx context.Context, req lock.Request) (lock.Grant, error) {
	var p progress
	backoff := minBackoff
	for round := 0; ; round++ {
		// An owner for each round: the release of a failed round may arrive
		// late, and must not undo a vote of the next.
		h := &redlockHandle{redlock: r, key: r.prefix + req.Key, owner: req.Owner + "." + strconv.Itoa(round)}
		since := time.Now()
		err := h.acquire(ctx, req)
		if err == nil && !fresh(since, r.ttl) {
			err = errTooSlow
		}
		if err == nil {
			return p.grant(h, h.token, since, r.ttl), nil
		}
		h.release(withdrawTimeout, 0)

		pause := retryDelay
		if errors.Is(err, lock.ErrHeld) {
			p.foundTaken()
			pause, backoff = rand.N(backoff), min(2*backoff, maxBackoff)
		} else {
			p.failed(err)
		}
		if p.hopeless(req) {
			return p.refusal(req)
		}
		if sleepUntil(ctx, within(pause, req.Deadline)); over(ctx, req.Deadline) {
			return p.refusal(req)
		}
	}
}

// redlockHandle is one round of asking the masters and, if it wins, the lock.
type redlockHandle struct {
	*redlock
	key   string
	owner string
	token int64

	mu       sync.Mutex
	asked    []*call // the last attempt to acquire, by node
	released bool
}

// acquire takes the lock on a majority, picks the highest of their tokens, and
// has a majority record it. Any later majority includes a master that did, so
// tokens grow however far the masters' clocks are apart.
func (h *redlockHandle) acquire(ctx context.Context, req lock.Request) error {
	grace := finalGrace
	if req.Wait {
		grace = waiterGrace
	}
	deadline := within(h.ttl/2, req.Deadline)
	taking := h.poll(opTry, 0)
	h.asked = taking.calls
	taking.count(ctx, deadline, grace)
	switch {
	case taking.won():
	case taking.quorate():
		return lock.ErrHeld
	default:
		return taking.failure()
	}

	h.token = taking.highest
	recording := h.poll(opRenew, h.token)
	if recording.count(ctx, deadline, h.ttl); !recording.won() {
		return recording.failure()
	}
	return nil
}

// ownerAt differs for each master, so that a server which is reached under two
// names still has one vote.
func (h *redlockHandle) ownerAt(master int) string { return h.owner + "." + strconv.Itoa(master) }

// poll sends one operation to every master.
func (h *redlockHandle) poll(op operation, number int64) *vote {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := newVote(len(h.nodes))
	for i, n := range h.nodes {
		v.calls[i] = &call{op: op, key: h.key, owner: h.ownerAt(i), number: number, done: v.done}
		var after *call
		if h.asked != nil {
			after = h.asked[i]
		}
		n.submit(v.calls[i], after)
	}
	return v
}

func (h *redlockHandle) Renew(ctx context.Context) error {
	v := h.poll(opRenew, h.token)
	v.count(ctx, time.Now().Add(h.ttl), h.ttl)
	switch {
	case v.won():
		h.spread(v)
		return nil
	case v.lost():
		return errNotOwner
	}
	return unavailable(v.failure())
}

// spread takes the lock on the masters that may lack it, so that a lease won
// narrowly, or from before a restart, survives the death of any minority. It
// follows only a renewal that won: a lease that has lost its majority stays lost.
func (h *redlockHandle) spread(renewal *vote) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, n := range h.nodes {
		if !h.released && !renewal.agreed(i) && h.asked[i].finished.Load() {
			h.asked[i] = &call{op: opTry, key: h.key, owner: h.ownerAt(i)}
			n.submit(h.asked[i], nil)
		}
	}
}

func (h *redlockHandle) Release() error {
	deadline := time.Now().Add(min(h.ttl, releaseTimeout))
	for attempt := 1; ; attempt++ {
		v := h.release(time.Until(deadline), finalGrace)
		switch {
		case v.lost() && attempt == 1:
			return errNotOwner
		case v.quorate():
			return nil
		case attempt == maxFailures || time.Until(deadline) <= 0:
			return unavailable(v.failure())
		}
	}
}

// release frees the lock on every master, and waits for a majority of them.
func (h *redlockHandle) release(timeout, grace time.Duration) *vote {
	h.mu.Lock()
	h.released = true
	h.mu.Unlock()
	v := h.poll(opRelease, 0)
	v.count(context.Background(), time.Now().Add(timeout), grace)
	return v
}
