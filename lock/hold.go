package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// earlyRenewal is when a grant shorter than the TTL is made up to it. Work that
// is over by then saves the round trip.
const earlyRenewal = 10 * time.Millisecond

// hold keeps one granted key alive for the leases that share it. Between
// renewals it is a timer, not a goroutine.
type hold struct {
	locker  *Locker
	handle  Handle
	key     string
	owner   string
	token   int64
	granted time.Time

	mu      sync.Mutex
	leases  []*Lease // empty once released
	inline  [1]*Lease
	trusted time.Time // the lock cannot have expired before this
	renewal *time.Timer
	expiry  *time.Timer // armed by the first renewal, which most holds never see
	failure error       // of the last renewal
	lost    error
}

// newHold starts keeping a grant alive and adds it to lease.
func newHold(lease *Lease, req Request, grant Grant) *hold {
	h := &hold{
		locker: lease.locker, handle: grant.Handle,
		key: req.Key, owner: req.Owner, token: grant.Token,
		granted: time.Now(), trusted: trustedUntil(grant.Since, grant.TTL),
	}
	h.leases = append(h.inline[:0], lease)
	lease.holds = append(lease.holds, h)

	first := h.locker.cfg.RenewEvery - h.granted.Sub(grant.Since)
	if grant.TTL < h.locker.cfg.TTL {
		first = min(first, earlyRenewal)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.renewal = time.AfterFunc(first, h.renew)
	return h
}

// trustedUntil gives up a tenth of the term, for clocks that run at different
// rates and timers that fire late, and 2ms for the server's rounding.
func trustedUntil(since time.Time, ttl time.Duration) time.Time {
	return since.Add(ttl - ttl/10 - 2*time.Millisecond)
}

// join adds the hold to a re-entering lease, unless it has been released.
func (h *hold) join(lease *Lease) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.leases) == 0 {
		return false
	}
	h.leases = append(h.leases, lease)
	lease.holds = append(lease.holds, h)
	if h.lost != nil {
		lease.lose(h.lost)
	}
	return true
}

// leave takes a lease off the hold. The last to leave frees the lock.
func (h *hold) leave(lease *Lease) error {
	h.mu.Lock()
	h.leases = slices.DeleteFunc(h.leases, func(l *Lease) bool { return l == lease })
	last, lost := len(h.leases) == 0, h.lost
	if last && lost == nil {
		h.finish()
	}
	h.mu.Unlock()
	if !last {
		return lost
	}

	err := h.handle.Release() // even a lost lock may linger on the server
	if lost != nil || err == nil {
		return lost
	}
	if errors.Is(err, ErrLost) {
		h.locker.cfg.Observer.TimedOut(h.locker.cfg.Resource, CauseLease)
	}
	return fmt.Errorf("release %s %q: %w", h.locker.cfg.Resource, h.key, err)
}

// renew makes one attempt and schedules the next.
func (h *hold) renew() {
	patience, ok := h.beginRenewal()
	if !ok {
		return
	}
	since := time.Now()
	ctx, cancel := context.WithTimeout(h.locker.life, patience)
	defer cancel()
	h.endRenewal(since, h.handle.Renew(ctx))
}

// beginRenewal returns how long an attempt may take: half of the time that is
// left, so that one swallowed reply does not cost the lease.
func (h *hold) beginRenewal() (patience time.Duration, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.live() {
		return 0, false
	}
	left := time.Until(h.trusted)
	if h.expiry == nil {
		h.expiry = time.AfterFunc(left, h.expireIfDue)
	}
	return left / 2, true
}

func (h *hold) endRenewal(since time.Time, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.live() {
		return
	}
	cfg := &h.locker.cfg
	h.failure = err
	switch {
	case err == nil:
		h.trusted = trustedUntil(since, cfg.TTL)
		h.expiry.Reset(time.Until(h.trusted))
		h.renewal.Reset(time.Until(since.Add(cfg.RenewEvery)))
	case errors.Is(err, ErrLost):
		h.lose(err)
	default:
		h.renewal.Reset(min(cfg.RenewEvery, time.Until(h.trusted))/8 + time.Millisecond)
	}
}

func (h *hold) expireIfDue() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live()
}

// live reports whether the hold still stands, and loses it if its time is up.
// The caller holds h.mu, as for lose and finish.
func (h *hold) live() bool {
	switch {
	case h.lost != nil || len(h.leases) == 0:
	case h.locker.life.Err() != nil:
		h.lost = fmt.Errorf("%w: %w", ErrLost, ErrClosed)
		h.finish()
	case time.Until(h.trusted) > 0:
		return true
	case h.failure != nil:
		// Not wrapped: a loss must not also match ErrUnavailable.
		h.lose(fmt.Errorf("%w: not renewed in time (%s)", ErrLost, h.failure.Error()))
	default:
		h.lose(fmt.Errorf("%w: not renewed in time", ErrLost))
	}
	return false
}

func (h *hold) lose(cause error) {
	h.lost = fmt.Errorf("%s %q: %w", h.locker.cfg.Resource, h.key, cause)
	h.locker.cfg.Observer.TimedOut(h.locker.cfg.Resource, CauseLease)
	h.finish()
	for _, lease := range h.leases {
		lease.lose(h.lost)
	}
}

// finish runs once, at the release or the loss.
func (h *hold) finish() {
	h.renewal.Stop()
	if h.expiry != nil {
		h.expiry.Stop()
	}
	h.locker.cfg.Observer.Held(h.locker.cfg.Resource, time.Since(h.granted))
}
