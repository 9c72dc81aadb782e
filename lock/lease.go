package lock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// Lease is the right to one or more keys, renewed until it is released. It is
// safe for concurrent use.
type Lease struct {
	locker *Locker
	outer  *Lease // the lease under whose context this one was acquired
	ctx    leaseContext
	cancel context.CancelCauseFunc
	holds  []*hold  // in key order; fixed once Acquire returns
	inline [1]*hold // spares the usual lease an allocation
	lost   atomic.Pointer[error]

	releasing sync.Once
	released  error
}

func newLease(ctx context.Context, locker *Locker) *Lease {
	l := &Lease{locker: locker}
	l.outer, _ = ctx.Value(locker).(*Lease)
	l.holds = l.inline[:0]
	l.ctx.lease = l
	l.ctx.Context, l.cancel = context.WithCancelCause(ctx)
	return l
}

// Context returns the context for the work. It ends with the context given to
// Acquire, and on release. With [Fail] it also ends, with a [context.Cause]
// matching [ErrLost], before the lease can have expired.
//
// Whoever has this context can re-enter the lease's keys.
func (l *Lease) Context() context.Context { return &l.ctx }

// Fences returns the fence of each key, in key order.
func (l *Lease) Fences() []Fence {
	fences := make([]Fence, len(l.holds))
	for i, h := range l.holds {
		fences[i] = Fence{Resource: l.locker.cfg.Resource, Key: h.key, Token: h.token, Owner: h.owner}
	}
	return fences
}

// Err returns an error matching [ErrLost] once any of the keys is lost, and
// nil until then.
func (l *Lease) Err() error {
	for _, h := range l.holds {
		h.expireIfDue()
	}
	if err := l.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// Release cancels the lease's context and frees its keys; it never frees
// another owner's. It returns [ErrLost] if the lease had been lost, and
// [ErrUnavailable] if a lock is left to expire. It takes no context because
// cancelled work must release too, and waits a few seconds a key at most.
// Further calls return the same result.
func (l *Lease) Release() error {
	l.releasing.Do(func() {
		l.released = l.Err()
		l.cancel(nil)
		for _, h := range slices.Backward(l.holds) {
			// A loss matters more than a lock that is left to expire.
			if err := h.leave(l); err != nil && !errors.Is(l.released, ErrLost) {
				l.released = err
			}
		}
		l.locker.forget(l)
	})
	return l.released
}

// reenter shares the hold that an outer lease has on key, if there is one.
func (l *Lease) reenter(key string) bool {
	for outer := l.outer; outer != nil; outer = outer.outer {
		for _, h := range outer.holds {
			if h.key == key && h.join(l) {
				return true
			}
		}
	}
	return false
}

// lose records a loss and applies the policy.
func (l *Lease) lose(err error) {
	if l.locker.cfg.OnLoss == Fail {
		l.abort(err)
		return
	}
	l.lost.CompareAndSwap(nil, &err)
}

// abort records a loss and cancels the work, whatever the policy.
func (l *Lease) abort(err error) {
	l.lost.CompareAndSwap(nil, &err)
	l.cancel(err)
}

// leaseContext carries its lease, under the key of the Locker.
type leaseContext struct {
	context.Context
	lease *Lease
}

func (c *leaseContext) Value(key any) any {
	if key == c.lease.locker {
		return c.lease
	}
	return c.Context.Value(key)
}

// Err looks at the clock, since a process that wakes from a pause can get here
// before its timers fire.
func (c *leaseContext) Err() error {
	for l := c.lease; l != nil; l = l.outer {
		_ = l.Err()
	}
	return c.Context.Err()
}
