package locktest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/lock"
)

const crowdSize = 6

// crowd runs step many times in each of several goroutines, on two clients.
func (s *suite) crowd(step func(c Client, goroutine int) error) {
	clients := []Client{s.client(lock.Config{}), s.client(lock.Config{})}
	errs := make([]error, crowdSize)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() {
			for n := 0; n < 20 && errs[i] == nil; n++ {
				errs[i] = step(clients[i%len(clients)], i)
			}
		})
	}
	group.Wait()
	s.want(errors.Join(errs...), nil)
}

func holdersNeverOverlap(s *suite) {
	var holders, last atomic.Int64
	s.crowd(func(c Client, _ int) error {
		return c.Do(s.Context(), "k", func(_ context.Context, lease *lock.Lease) error {
			defer holders.Add(-1)
			if holders.Add(1) > 1 {
				return errors.New("two holders at once")
			}
			runtime.Gosched()
			if before := last.Swap(token(lease)); token(lease) <= before {
				return fmt.Errorf("token %d after %d", token(lease), before)
			}
			return nil
		})
	})
}

func refusalsDiffer(s *suite) {
	holder, other := s.client(lock.Config{}), s.client(lock.Config{MaxWait: 750 * time.Millisecond})
	lease := s.acquire(s.Context(), holder, "k")
	s.wantHeld(holder, "k")
	s.wantHeld(other, "k")
	_, err := other.Acquire(s.Context(), "k")
	s.want(err, lock.ErrTimeout)

	ctx, cancel := context.WithTimeout(s.Context(), 500*time.Millisecond)
	defer cancel()
	_, err = holder.Acquire(ctx, "k")
	s.want(err, lock.ErrTimeout)
	if !errors.Is(err, context.DeadlineExceeded) {
		s.Fatalf("%v hides the caller's deadline", err)
	}
	s.want(lease.Release(), nil)
	s.want(lease.Release(), nil)
	s.wantFree(holder, "k")
}

func keysAreBytes(s *suite) {
	keys := []string{"a", "A", "a ", "{", "}", "{}", "{a}", "a:b", "\x00", "\xff\r\n", "*", strings.Repeat("x", lock.MaxKeyLength)}
	c := s.client(lock.Config{})
	lease := s.acquire(s.Context(), c, keys...)
	for _, key := range keys {
		s.wantHeld(c, key)
	}
	s.want(lease.Release(), nil)
}

func severalKeysDoNotDeadlock(s *suite) {
	orders := [][]string{{"a", "b", "c"}, {"c", "b", "a"}, {"b", "a", "b"}}
	s.crowd(func(c Client, i int) error {
		return c.DoAll(s.Context(), orders[i%len(orders)], func(context.Context, *lock.Lease) error { return nil })
	})
}

func severalKeysAreAllOrNone(s *suite) {
	c := s.client(lock.Config{})
	s.acquire(s.Context(), c, "b")
	_, err := c.TryAcquire(s.Context(), "a", "b")
	s.want(err, lock.ErrHeld)
	s.wantFree(c, "a")
}

func reEntry(s *suite) {
	c, other := s.client(lock.Config{}), s.client(lock.Config{})
	outer := s.acquire(s.Context(), c, "a")
	inner := s.acquire(outer.Context(), c, "a", "b")
	if inner.Fences()[0] != outer.Fences()[0] {
		s.Fatalf("re-entry changed the fence from %v to %v", outer.Fences(), inner.Fences())
	}
	_, err := other.TryAcquire(outer.Context(), "a")
	s.want(err, lock.ErrHeld)

	s.want(inner.Release(), nil)
	s.wantFree(other, "b")
	s.wantHeld(other, "a")
	s.want(outer.Context().Err(), nil)
	s.want(outer.Release(), nil)
	s.wantFree(other, "a")
}
