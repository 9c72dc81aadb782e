package pipeline

import (
	"context"
	"sync"
	"time"
)

// deadline is context.WithDeadline put off until someone looks. A handler that
// only stages SQL never does, and is spared a timer and a lock that all share.
type deadline struct {
	parent context.Context
	at     time.Time

	mu     sync.Mutex
	armed  context.Context
	cancel context.CancelFunc
	ended  bool
}

func newDeadline(parent context.Context, at time.Time) *deadline {
	return &deadline{parent: parent, at: at}
}

func (d *deadline) arm() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.armed == nil {
		if d.armed, d.cancel = context.WithDeadline(d.parent, d.at); d.ended {
			d.cancel()
		}
	}
	return d.armed
}

func (d *deadline) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended = true; d.cancel != nil {
		d.cancel()
	}
}

func (d *deadline) Deadline() (time.Time, bool) { return d.at, true }
func (d *deadline) Done() <-chan struct{}       { return d.arm().Done() }
func (d *deadline) Err() error                  { return d.arm().Err() }
func (d *deadline) Value(key any) any           { return d.arm().Value(key) }
