package simulation

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"testing/synctest"
	"time"
)

// scheduler runs one task at a time, and its dice pick the next. The clock moves
// only when no task can. It must be used in a synctest bubble.
type scheduler struct {
	dice    *rand.Rand
	tasks   []*task
	current *task
	started uint64
	// trace sums up which task ran when.
	trace uint64
}

type task struct {
	id     uint64
	host   *host
	resume func() (struct{}, bool)
	yield  func(struct{}) bool

	// What it waits for, and whether the signal ended the wait.
	ctx       context.Context
	signal    <-chan struct{}
	until     time.Time
	signalled bool
}

// host is a pipeline.Runtime whose tasks can be frozen together.
type host struct {
	*scheduler
	thaw time.Time
}

func (h *host) Go(fn func()) {
	h.started++
	t := &task{id: h.started, host: h, ctx: context.Background(), until: time.Now()}
	t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		fn()
	})
	h.tasks = append(h.tasks, t)
}

func (s *scheduler) Wait(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	t := s.current
	if t.ctx, t.signal, t.until = ctx, signal, (time.Time{}); limit != 0 {
		t.until = time.Now().Add(limit)
	}
	t.yield(struct{}{})
	return t.signalled
}

func (s *scheduler) Random() int64 { return s.dice.Int64() }

func (s *scheduler) sleep(d time.Duration) { s.Wait(context.Background(), nil, max(d, 1)) }

// await reports whether done came true before ctx ended.
func (s *scheduler) await(ctx context.Context, every time.Duration, done func() bool) bool {
	for ctx.Err() == nil {
		if done() {
			return true
		}
		s.Wait(ctx, nil, every)
	}
	return false
}

// run reports whether all tasks ended within the limit.
func (s *scheduler) run(limit time.Duration) bool {
	for end := time.Now().Add(limit); len(s.tasks) > 0; {
		now := time.Now()
		if s.current = s.pick(now); s.current == nil {
			if !now.Before(end) {
				return false
			}
			time.Sleep(s.nextAlarm(now, end).Sub(now))
			synctest.Wait() // for the contexts that have just expired
			continue
		}
		s.trace = (s.trace ^ s.current.id ^ uint64(now.UnixNano())<<16) * 1099511628211
		if _, alive := s.current.resume(); !alive {
			i := slices.Index(s.tasks, s.current)
			s.tasks = slices.Delete(s.tasks, i, i+1)
		}
	}
	return true
}

// pick tries the tasks in a random order, and returns the first whose wait is over.
func (s *scheduler) pick(now time.Time) *task {
	for i := range s.tasks {
		j := i + s.dice.IntN(len(s.tasks)-i)
		s.tasks[i], s.tasks[j] = s.tasks[j], s.tasks[i]
		t := s.tasks[i]
		if t.host.thaw.After(now) {
			continue
		}
		over := !t.until.IsZero() && !t.until.After(now) || t.ctx.Err() != nil
		if t.signalled = false; over && s.dice.IntN(2) == 0 { // as select may, even if there is a signal
			return t
		}
		select {
		case <-t.signal:
			t.signalled = true
		default:
		}
		if over || t.signalled {
			return t
		}
	}
	return nil
}

func (s *scheduler) nextAlarm(now, first time.Time) time.Time {
	for _, t := range s.tasks {
		deadline, _ := t.ctx.Deadline()
		for _, at := range [...]time.Time{t.until, deadline, t.host.thaw} {
			if at.After(now) && at.Before(first) {
				first = at
			}
		}
	}
	return first
}

func (s *scheduler) roll(n int) int { return s.dice.IntN(n) }

func (s *scheduler) oneIn(n int) bool { return s.roll(n) == 0 }

// lag is mostly a few milliseconds, and now and then a hundred times that.
func (s *scheduler) lag() time.Duration {
	return time.Duration(1+s.roll(2<<s.roll(9))) * time.Millisecond
}

func pick[T any](s *scheduler, from ...T) T { return from[s.roll(len(from))] }
