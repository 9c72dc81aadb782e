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

// writeQueue lines up a store's own transactions, which would otherwise poll too. After
// a stretch in which they left the lock free for under a fifth of the time, it
// lets the others in.
type writeQueue struct {
	taken chan struct{}
	// These belong to the transaction that is running.
	stretchBegan, began time.Time
	held                time.Duration
}

func newWriteQueue() writeQueue { return writeQueue{taken: make(chan struct{}, 1)} }

func (q *writeQueue) take(ctx context.Context) error {
	select {
	case q.taken <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if passed := time.Since(q.stretchBegan); passed > stretch {
		if q.held > passed/5*4 {
			time.Sleep(breather)
		}
		q.stretchBegan, q.held = time.Now(), 0
	}
	q.began = time.Now()
	return nil
}

func (q *writeQueue) release() {
	q.held += time.Since(q.began)
	<-q.taken
}
