package redislock

import (
	"context"
	"sync"
	"time"
)

var timers = sync.Pool{New: func() any { return time.NewTimer(time.Hour) }}

// receive waits for a value until the deadline or the end of ctx.
func receive[T any](ctx context.Context, deadline time.Time, from <-chan T) (value T, ok bool) {
	timer := timers.Get().(*time.Timer)
	timer.Reset(time.Until(deadline))
	select {
	case value, ok = <-from:
	case <-timer.C:
	case <-ctx.Done():
	}
	timer.Stop()
	timers.Put(timer)
	return value, ok
}

func sleepUntil(ctx context.Context, deadline time.Time) { receive[struct{}](ctx, deadline, nil) }

func over(ctx context.Context, deadline time.Time) bool {
	return ctx.Err() != nil || time.Until(deadline) <= 0
}

// within returns the time after d, or the deadline if that is sooner.
func within(d time.Duration, deadline time.Time) time.Time {
	if t := time.Now().Add(d); t.Before(deadline) {
		return t
	}
	return deadline
}
