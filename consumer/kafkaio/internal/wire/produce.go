package wire

import (
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go/protocol/produce"

	"github.com/inorder/inorder/internal/delay"
)

// ErrDropped means that a broker closed a working connection in place of
// answering. It does so when it stops, and when a request is over its limit.
var ErrDropped = errors.New("it closed the connection in place of answering")

// Throttle is how long a broker has asked a producer to send nothing. The
// broker reads nothing meanwhile, so a request would time out and still be
// written. The zero value is ready for use.
type Throttle struct {
	mu    sync.Mutex
	until time.Time
}

// extend makes the throttle last at least d more, and returns what is left.
func (t *Throttle) extend(d time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.until.Before(now.Add(d)) {
		t.until = now.Add(d)
	}
	return t.until.Sub(now)
}

// Produce sends req once the broker's throttle has ended. The client must be
// used for nothing else, since its connections may be throttled.
func (c *Client) Produce(ctx context.Context, addr string, throttle *Throttle, req *produce.Request) (res *produce.Response, err error) {
	// The throttle is read and set while the connection is held, so that no call
	// takes a connection without seeing the throttle that it brought.
	err = c.use(ctx, addr, func(cn *conn) error {
		for left := throttle.extend(0); left > 0; left = throttle.extend(0) {
			if !delay.For(ctx, left) {
				return ctx.Err()
			}
		}
		res, err = call[*produce.Response](cn, req, time.Duration(req.Timeout)*time.Millisecond)
		if err == nil {
			throttle.extend(time.Duration(res.ThrottleTimeMs) * time.Millisecond)
		} else if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return ErrDropped
		}
		return err
	})
	return res, err
}
