package lock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/lock"
)

// These tests run on a simulated clock, against a backend that grants
// everything. Package locktest has those that need servers.

const ttl = 9 * time.Second

type backend struct {
	term     time.Duration
	refuse   error
	renew    func(ctx context.Context, attempt int64) error
	renewals atomic.Int64
	releases atomic.Int64
}

func (b *backend) Acquire(context.Context, lock.Request) (lock.Grant, error) {
	return lock.Grant{Handle: b, Token: 1, Since: time.Now(), TTL: b.term, Contended: b.refuse != nil}, b.refuse
}

func (b *backend) Renew(ctx context.Context) error {
	if attempt := b.renewals.Add(1); b.renew != nil {
		return b.renew(ctx, attempt)
	}
	return nil
}

func (b *backend) Release() error { b.releases.Add(1); return nil }
func (b *backend) Close()         {}

func simulate(t *testing.T, cfg lock.Config, test func(*testing.T, *lock.Locker, *backend)) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{term: ttl}
		cfg.TTL = ttl
		l, err := lock.New(cfg, func(lock.Config) lock.Backend { return b })
		want(t, err, nil)
		defer l.Close()
		test(t, l, b)
	})
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

func acquire(ctx context.Context, t *testing.T, l *lock.Locker, keys ...string) *lock.Lease {
	t.Helper()
	lease, err := l.Acquire(ctx, keys...)
	want(t, err, nil)
	return lease
}

func gone(context.Context, int64) error { return lock.ErrLost }

type guard struct{ verdict error }

func (g guard) Claim(context.Context, ...lock.Fence) error { return g.verdict }

func TestNonsenseIsRefused(t *testing.T) {
	for field, configs := range map[string][]lock.Config{
		"Resource":   {{Resource: "a:b"}, {Resource: strings.Repeat("x", 65)}, {Resource: "a\n"}},
		"TTL":        {{TTL: 10}, {TTL: -time.Second}, {TTL: 25 * time.Hour}},
		"RenewEvery": {{RenewEvery: 30 * time.Second}, {RenewEvery: 6 * time.Second}, {RenewEvery: -1}},
		"MaxWait":    {{MaxWait: -1}, {MaxWait: 30}},
		"OnLoss":     {{OnLoss: 7}, {OnLoss: lock.Continue}},
	} {
		for _, cfg := range configs {
			if _, err := lock.New(cfg, nil); err == nil || !strings.HasPrefix(err.Error(), "lock: "+field) {
				t.Errorf("%+v: got %v, want an error about %s", cfg, err, field)
			}
		}
	}
	simulate(t, lock.Config{}, func(t *testing.T, l *lock.Locker, _ *backend) {
		for _, keys := range [][]string{nil, {""}, {"a", strings.Repeat("x", lock.MaxKeyLength+1)}} {
			if _, err := l.Acquire(t.Context(), keys...); err == nil {
				t.Errorf("acquired %q", keys)
			}
		}
	})
}

func TestContextEndsBeforeExpiryWhenRenewalNeverReturns(t *testing.T) {
	simulate(t, lock.Config{}, func(t *testing.T, l *lock.Locker, b *backend) {
		var lastRenewed time.Time
		b.renew = func(_ context.Context, attempt int64) error {
			if attempt == 1 {
				lastRenewed = time.Now()
				time.Sleep(2 * time.Second) // the term began before the reply
			} else {
				<-t.Context().Done()
			}
			return nil
		}
		lease := acquire(t.Context(), t, l, "k")
		<-lease.Context().Done()
		if after := time.Since(lastRenewed); after >= ttl || after < ttl*8/10 {
			t.Errorf("cancelled %v into a term of %v", after, ttl)
		}
		want(t, context.Cause(lease.Context()), lock.ErrLost)
		want(t, lease.Release(), lock.ErrLost)
	})
}

func TestRenewalOutlivesFailuresAndTheCallersContext(t *testing.T) {
	simulate(t, lock.Config{}, func(t *testing.T, l *lock.Locker, b *backend) {
		b.renew = func(ctx context.Context, attempt int64) error {
			if attempt == 1 {
				<-ctx.Done()
			}
			if attempt <= 3 {
				return lock.ErrUnavailable
			}
			return nil
		}
		ctx, cancel := context.WithCancel(t.Context())
		lease := acquire(ctx, t, l, "k")
		cancel()
		time.Sleep(10 * ttl)
		want(t, lease.Release(), nil)
		before := b.renewals.Load()
		if time.Sleep(ttl); b.renewals.Load() != before {
			t.Error("renewed after release")
		}
	})
}

func TestShortGrantIsMadeUpEarly(t *testing.T) {
	simulate(t, lock.Config{}, func(t *testing.T, l *lock.Locker, b *backend) {
		b.term = time.Second
		lease := acquire(t.Context(), t, l, "k")
		time.Sleep(ttl)
		want(t, lease.Release(), nil)
	})
}

func TestLossPolicy(t *testing.T) {
	for policy, outcome := range map[lock.LossPolicy]error{lock.Fail: lock.ErrLost, lock.Continue: nil} {
		simulate(t, lock.Config{OnLoss: policy, Guard: guard{}}, func(t *testing.T, l *lock.Locker, b *backend) {
			b.renew = gone
			want(t, l.Do(t.Context(), "k", func(ctx context.Context, lease *lock.Lease) error {
				time.Sleep(ttl / 2)
				want(t, lease.Err(), lock.ErrLost)
				want(t, context.Cause(ctx), outcome)
				return nil
			}), outcome)
		})
	}
}

func TestLockIsFreedAfterPanicAndRefusedClaim(t *testing.T) {
	for _, verdict := range []error{nil, lock.ErrFenced} {
		simulate(t, lock.Config{Guard: guard{verdict}}, func(t *testing.T, l *lock.Locker, b *backend) {
			defer func() {
				if panicked := recover() != nil; panicked != (verdict == nil) || b.releases.Load() != 1 {
					t.Errorf("claim %v: work ran: %v, %d releases", verdict, panicked, b.releases.Load())
				}
			}()
			want(t, l.Do(t.Context(), "k", func(context.Context, *lock.Lease) error { panic("work") }), verdict)
		})
	}
}

func TestDetachedReEntrySharesTheLockAndItsLoss(t *testing.T) {
	simulate(t, lock.Config{}, func(t *testing.T, l *lock.Locker, b *backend) {
		b.renew = gone
		outer := acquire(t.Context(), t, l, "k")
		detached := context.WithoutCancel(outer.Context())
		inner := acquire(detached, t, l, "k")
		want(t, outer.Release(), nil)
		if b.releases.Load() != 0 {
			t.Fatal("freed under the inner lease")
		}
		<-inner.Context().Done()
		_, err := l.Acquire(detached, "k")
		want(t, err, lock.ErrLost)
		want(t, inner.Release(), lock.ErrLost)
		want(t, acquire(detached, t, l, "k").Release(), nil) // a fresh grant
		if b.releases.Load() != 2 {
			t.Fatalf("%d releases, want 2", b.releases.Load())
		}
	})
}

type recorder struct {
	sync.Mutex
	events []string
}

func (r *recorder) add(event ...any) {
	r.Lock()
	defer r.Unlock()
	r.events = append(r.events, strings.TrimSpace(fmt.Sprintln(event...)))
}

func (r *recorder) Requested(res string, n, contended int)   { r.add(res, "requested", n, contended) }
func (r *recorder) Waited(res string, d time.Duration)       { r.add(res, "waited", d) }
func (r *recorder) Held(res string, d time.Duration)         { r.add(res, "held", d) }
func (r *recorder) TimedOut(res string, c lock.TimeoutCause) { r.add(res, "timeout", c) }

func TestMeasurements(t *testing.T) {
	r := &recorder{}
	simulate(t, lock.Config{Resource: "stock", Observer: r}, func(t *testing.T, l *lock.Locker, b *backend) {
		b.renew = gone
		for _, work := range []time.Duration{time.Second, ttl} {
			lease := acquire(t.Context(), t, l, "k")
			want(t, acquire(lease.Context(), t, l, "k").Release(), nil) // not a request
			time.Sleep(work)
			_ = lease.Release()
		}
		for _, b.refuse = range []error{lock.ErrHeld, lock.ErrTimeout} {
			_, err := l.Acquire(t.Context(), "k")
			want(t, err, b.refuse)
		}
	})
	expected := []string{
		"stock requested 1 0", "stock waited 0s", "stock held 1s",
		"stock requested 1 0", "stock waited 0s", "stock timeout lease", "stock held 3s",
		"stock requested 1 1",
		"stock requested 1 1", "stock timeout wait",
	}
	if !slices.Equal(r.events, expected) {
		t.Errorf("got  %q\nwant %q", r.events, expected)
	}
}
