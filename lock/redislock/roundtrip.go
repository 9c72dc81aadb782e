package redislock

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// brief is how long a caller of quickTrip may be deaf to its context. Not
	// listening saves a timer, a select and often a change of thread a call.
	brief = 50 * time.Millisecond
	// nearby is the longest round trip beside which those savings count.
	nearby = 5 * time.Millisecond
)

// roundTrip submits c and waits for its result. After [errNoAnswer] the call
// may still be carried out.
func (n *node) roundTrip(ctx context.Context, deadline time.Time, c, after *call) (int64, error) {
	n.submit(c, after)
	return n.await(ctx, deadline, c)
}

// quickTrip is roundTrip for the calls that every lock makes. While Redis is
// answering promptly, a lone caller talks to it directly, and a crowd waits at
// one gate for each batch.
func (n *node) quickTrip(ctx context.Context, now, deadline time.Time, c *call) (int64, error) {
	n.mu.Lock()
	if deadline.Sub(now) < brief || !n.prompt || n.alone || n.closed {
		n.mu.Unlock()
		return n.roundTrip(ctx, deadline, c, nil)
	}
	if n.flying == 0 && len(n.queue) == 0 {
		n.flying++
		bounded := n.briefContext(now)
		n.mu.Unlock()
		return n.sendDirectly(bounded, c)
	}
	if n.gate == nil {
		n.gate = newGate()
	}
	g := n.gate
	n.enqueue(c)
	n.mu.Unlock()
	g.opened.Wait()
	return n.await(ctx, deadline, c)
}

// briefContext bounds a direct call's wait for a connection. Successive calls
// share it, which saves each a timer. The caller holds n.mu.
func (n *node) briefContext(now time.Time) context.Context {
	if now.Sub(n.briefSince) > brief/2 {
		ctx, cancel := context.WithCancel(n.ctx)
		time.AfterFunc(brief, cancel)
		n.briefCtx, n.briefSince = ctx, now
	}
	return n.briefCtx
}

// sendDirectly uses a client whose timeouts are brief. If they strike, the
// node is no longer prompt, and the caller's next attempt goes by a sender.
func (n *node) sendDirectly(ctx context.Context, c *call) (int64, error) {
	n.send(ctx, n.direct, []*call{c})
	if errors.Is(c.err, os.ErrDeadlineExceeded) || errors.Is(c.err, context.Canceled) {
		return 0, errNoAnswer
	}
	return c.result, c.err
}

func (n *node) await(ctx context.Context, deadline time.Time, c *call) (int64, error) {
	if c.finished.Load() {
		return c.result, c.err
	}
	done := make(chan *call, 1)
	n.mu.Lock()
	c.done = done
	n.mu.Unlock()
	if !c.finished.Load() {
		if _, ok := receive(ctx, deadline, done); !ok {
			return 0, errNoAnswer
		}
	}
	return c.result, c.err
}

// gate holds the callers of one batch until it is done, or for a brief time.
type gate struct {
	opened sync.WaitGroup
	timer  *time.Timer
}

func newGate() *gate {
	g := &gate{}
	g.opened.Add(1)
	g.timer = time.AfterFunc(brief, g.opened.Done)
	return g
}

func (g *gate) open() {
	if g != nil && g.timer.Stop() {
		g.opened.Done()
	}
}
