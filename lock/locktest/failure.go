package locktest

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/lock"
)

func renewalOutlastsTheTTL(s *suite) {
	holder, other := s.client(lock.Config{TTL: shortTTL}), s.client(lock.Config{MaxWait: 3 * shortTTL / 2})
	lease := s.acquire(s.Context(), holder, "k")
	_, err := other.Acquire(s.Context(), "k")
	s.want(err, lock.ErrTimeout)
	s.want(lease.Context().Err(), nil)
	s.want(lease.Release(), nil)
}

func formerOwnerIsToldFirst(s *suite) {
	x, y := s.client(lock.Config{TTL: shortTTL}), s.client(lock.Config{})
	former := s.acquire(s.Context(), x, "k")
	x.Stall()
	current := s.acquire(s.Context(), y, "k")
	if former.Context().Err() == nil {
		s.Fatal("the lock was granted again while its holder's context was live")
	}
	s.want(context.Cause(former.Context()), lock.ErrLost)
	if token(current) <= token(former) {
		s.Fatalf("token %d after %d", token(current), token(former))
	}

	x.Resume()
	s.want(former.Release(), lock.ErrLost)
	s.wantHeld(x, "k")
	s.want(current.Release(), nil)
}

func hungServerIsUnavailable(s *suite) {
	c := s.client(lock.Config{})
	s.wantFree(c, "warm")
	c.Stall()
	ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := c.Acquire(ctx, "a")
	s.want(err, lock.ErrUnavailable)

	ctx, cancel = context.WithCancel(s.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	_, err = c.Acquire(ctx, "b")
	s.want(err, context.Canceled)

	// The requests arrive after all, and must be taken back.
	c.Resume()
	s.wantFree(c, "a")
	s.wantFree(c, "b")
}

func cancellationLeavesNothingLocked(s *suite) {
	seed := rand.Uint64()
	s.Logf("seed %d", seed)
	delays := make([]*rand.Rand, crowdSize)
	for i := range delays {
		delays[i] = rand.New(rand.NewPCG(seed, uint64(i)))
	}
	s.crowd(func(c Client, i int) error {
		ctx, cancel := context.WithCancel(s.Context())
		defer time.AfterFunc(time.Duration(delays[i].Int64N(2e6)), cancel).Stop()
		defer cancel()
		lease, err := c.Acquire(ctx, "a", "b")
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		return lease.Release()
	})
	c := s.client(lock.Config{})
	s.wantFree(c, "a")
	s.wantFree(c, "b")
}

func closeEndsWaitsAndLeases(s *suite) {
	c, other := s.client(lock.Config{}), s.client(lock.Config{})
	lease := s.acquire(s.Context(), c, "k")
	waited := make(chan error)
	go func() {
		_, err := c.Acquire(s.Context(), "k")
		waited <- err
	}()
	s.wantHeld(other, "k")
	c.Close()
	s.want(<-waited, lock.ErrClosed)
	s.want(context.Cause(lease.Context()), lock.ErrLost)
	s.wantHeld(other, "k") // its work may still be running
	s.want(lease.Release(), lock.ErrLost)
	_, err := c.TryAcquire(s.Context(), "other")
	s.want(err, lock.ErrClosed)
}
