package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Locker grants leases on the keys of one resource. It is safe for concurrent
// use, and is meant to live as long as the process.
type Locker struct {
	cfg      Config
	backend  Backend
	id       string
	requests atomic.Uint64

	life      context.Context // of the renewals; ended by Close
	end       context.CancelFunc
	acquiring sync.WaitGroup
	closing   sync.Once

	mu     sync.Mutex
	leases map[*Lease]struct{} // nil once closed
}

// New validates cfg and returns a Locker on the backend that open makes from
// it, with the defaults filled in. It is for authors of backends; see package
// redislock for ready ones.
func New(cfg Config, open func(Config) Backend) (*Locker, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	l := &Locker{cfg: cfg, backend: open(cfg), id: rand.Text()[:16] + "-", leases: map[*Lease]struct{}{}}
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

// Do runs fn under a lease on key, and releases it when fn returns or panics.
// fn receives the lease's context.
//
// Do returns the error of Acquire or of fn. With [Fail], the error also
// matches [ErrLost] if the lease was lost. A release that does not reach the
// backend is no error: the work was done under the lock, which then expires.
func (l *Locker) Do(ctx context.Context, key string, fn func(context.Context, *Lease) error) error {
	return l.DoAll(ctx, []string{key}, fn)
}

// DoAll is [Locker.Do] for several keys.
func (l *Locker) DoAll(ctx context.Context, keys []string, fn func(context.Context, *Lease) error) (err error) {
	lease, err := l.Acquire(ctx, keys...)
	if err != nil {
		return err
	}
	defer func() {
		lost := lease.Release()
		if l.cfg.OnLoss == Fail && errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(lost, err)
		}
	}()
	return fn(lease.Context(), lease)
}

// Acquire waits for all the keys, for at most Config.MaxWait or until ctx
// ends, and takes all or none. Keys are taken in byte order, so calls that
// share keys cannot deadlock.
//
// If ctx descends from the context of a lease of this Locker, the keys of that
// lease are re-entered at once, and stay locked until both are released.
//
// The lease is renewed until it is released, even after ctx has ended.
func (l *Locker) Acquire(ctx context.Context, keys ...string) (*Lease, error) {
	return l.acquire(ctx, keys, true)
}

// TryAcquire is [Locker.Acquire] without the wait: it returns [ErrHeld] if a
// key is taken.
func (l *Locker) TryAcquire(ctx context.Context, keys ...string) (*Lease, error) {
	return l.acquire(ctx, keys, false)
}

// Close ends the waits, the renewals and the Locker's goroutines. Leases still
// held are lost and their contexts cancelled. Their locks are left to expire,
// because the work may still be running.
func (l *Locker) Close() {
	l.closing.Do(func() {
		l.mu.Lock()
		leases := l.leases
		l.leases = nil
		l.mu.Unlock()

		for lease := range leases {
			lease.abort(fmt.Errorf("%w: %w", ErrLost, ErrClosed))
		}
		l.acquiring.Wait()
		l.end()
		l.backend.Close()
	})
}

func (l *Locker) acquire(ctx context.Context, keys []string, wait bool) (*Lease, error) {
	keys, err := canonical(keys)
	if err != nil {
		return nil, err
	}
	lease := newLease(ctx, l)
	if !l.admit(lease) {
		lease.cancel(ErrClosed)
		return nil, ErrClosed
	}
	defer l.acquiring.Done()

	if err := l.fill(lease, keys, wait); err != nil {
		_ = lease.Release() // what it cannot free expires
		if errors.Is(err, ErrClosed) {
			return nil, ErrClosed
		}
		return nil, err
	}
	return lease, nil
}

// canonical checks the keys and returns them sorted, without repeats.
func canonical(keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, errors.New("lock: no key given")
	}
	for _, key := range keys {
		if key == "" || len(key) > MaxKeyLength {
			return nil, fmt.Errorf("lock: a key must have 1 to %d bytes, not %d", MaxKeyLength, len(key))
		}
	}
	if len(keys) == 1 {
		return keys, nil
	}
	sorted := slices.Clone(keys)
	slices.Sort(sorted)
	return slices.Compact(sorted), nil
}

// fill gives the lease a hold on each key and claims their fences.
func (l *Locker) fill(lease *Lease, keys []string, wait bool) error {
	start := time.Now()
	deadline := start.Add(l.cfg.MaxWait)
	for _, key := range keys {
		if lease.ctx.Context.Err() != nil {
			return ended(lease.ctx.Context)
		}
		if lease.reenter(key) {
			continue
		}
		h, err := l.take(lease, Request{Key: key, Owner: l.newOwner(), Wait: wait, Deadline: deadline}, start)
		if err != nil {
			return fmt.Errorf("acquire %s %q: %w", l.cfg.Resource, key, err)
		}
		start = h.granted
	}
	if err := l.claim(lease, deadline); err != nil {
		return err
	}
	if err := lease.Err(); err != nil && (l.cfg.OnLoss == Fail || errors.Is(err, ErrClosed)) {
		return err
	}
	return nil
}

// take asks the backend for one key, wanted since start.
func (l *Locker) take(lease *Lease, req Request, start time.Time) (*hold, error) {
	grant, err := l.backend.Acquire(lease.ctx.Context, req)
	contended := 0
	if grant.Contended {
		contended = 1
	}
	l.cfg.Observer.Requested(l.cfg.Resource, 1, contended)
	if err != nil {
		return nil, l.explain(lease.ctx.Context, err)
	}
	h := newHold(lease, req, grant)
	l.cfg.Observer.Waited(l.cfg.Resource, h.granted.Sub(start))
	return h, nil
}

// explain adds the caller's part to a backend's refusal: a cancellation is
// neither a timeout nor an outage, while a deadline ends in one or the other.
func (l *Locker) explain(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ended(ctx)
	}
	if errors.Is(err, ErrTimeout) {
		l.cfg.Observer.TimedOut(l.cfg.Resource, CauseWait)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return err
}

// ended returns the error of a context together with its cause.
func ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func (l *Locker) claim(lease *Lease, deadline time.Time) error {
	if l.cfg.Guard == nil {
		return nil
	}
	// A grant at the very end of the wait still gets time for its claim.
	ctx, cancel := context.WithTimeout(lease.ctx.Context, max(time.Until(deadline), l.cfg.TTL))
	defer cancel()
	if err := l.cfg.Guard.Claim(ctx, lease.Fences()...); err != nil {
		return errors.Join(lease.Err(), err)
	}
	return nil
}

func (l *Locker) newOwner() string {
	var buf [32]byte
	return string(strconv.AppendUint(append(buf[:0], l.id...), l.requests.Add(1), 36))
}

// admit registers a lease that is about to be filled, unless l is closed.
func (l *Locker) admit(lease *Lease) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leases == nil {
		return false
	}
	l.leases[lease] = struct{}{}
	l.acquiring.Add(1)
	return true
}

func (l *Locker) forget(lease *Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.leases, lease)
}
