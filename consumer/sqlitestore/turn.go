package sqlitestore

import (
	"context"
	"time"
)

// Other writers poll for the file's lock, at worst every 100 ms, and give up
// after 5 s. A consumer with a backlog would hardly ever be caught without it.
const (
	stretch  = 3 * time.Second
	breather = 110 * time.Millisecond
)

// turn queues a store's own transactions, which would otherwise poll too. After
// a stretch in which they left the lock free for under a fifth of the time, it
// lets the others in.
type turn struct {
	taken chan struct{}
	// These belong to whoever has the turn.
	stretchBegan, began time.Time
	held                time.Duration
}

func (t *turn) take(ctx context.Context) error {
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if passed := time.Since(t.stretchBegan); passed > stretch {
		if t.held > passed/5*4 {
			time.Sleep(breather)
		}
		t.stretchBegan, t.held = time.Now(), 0
	}
	t.began = time.Now()
	return nil
}

func (t *turn) release() {
	t.held += time.Since(t.began)
	<-t.taken
}
