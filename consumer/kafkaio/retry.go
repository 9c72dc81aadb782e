package kafkaio

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/internal/delay"
)

const (
	minPause = 20 * time.Millisecond
	maxPause = time.Second

	// briefly is the patience for what is more likely a mistake than an outage.
	briefly = 2 * time.Second
	forever = time.Duration(math.MaxInt64)

	// Elections and new topics fail requests for a moment, so trouble is logged
	// only once it has lasted.
	warnAfter = briefly
	warnEvery = 15 * time.Second
)

// backoff paces the attempts at something that is failing. The zero value
// stands for no trouble.
type backoff struct {
	since, warned time.Time
	pause         time.Duration
}

// failed notes a failure, and returns how long to pause.
func (b *backoff) failed(doing string, err error) time.Duration {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	if lasted := time.Since(b.since); lasted >= warnAfter && time.Since(b.warned) >= warnEvery {
		b.warned = time.Now()
		slog.Warn("kafka: cannot "+doing+"; retrying", "for", lasted.Round(time.Second), "error", err)
	}
	b.pause = min(max(2*b.pause, minPause), maxPause)
	return b.pause/2 + rand.N(b.pause/2)
}

func (b *backoff) succeeded(doing string) {
	if !b.warned.IsZero() {
		slog.Info("kafka: can "+doing+" again", "after", time.Since(b.since).Round(time.Second))
	}
	*b = backoff{}
}

// retry calls f until it succeeds or fails for good, ctx ends, or patience has
// run out. It does not cut an attempt short.
func retry(ctx context.Context, doing string, patience time.Duration, f func() error) error {
	var b backoff
	for start := time.Now(); ; {
		err := f()
		if err == nil {
			b.succeeded(doing)
			return nil
		}
		if !wire.Retriable(err) || time.Since(start) >= patience {
			return fmt.Errorf("%s: %w", doing, err)
		}
		if ctx.Err() != nil || !delay.For(ctx, b.failed(doing, err)) {
			return fmt.Errorf("%s: %w (last attempt: %w)", doing, context.Cause(ctx), err)
		}
	}
}
