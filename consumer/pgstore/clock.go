package pgstore

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// clock times one transaction.
type clock struct {
	// sent is when its first statement left. To count from there is to add the network,
	// and however long this process was too busy to read the reply, to the time that
	// rows were locked. began and ended are by the server's clock, which has neither.
	sent, began, ended time.Time
	// queued is how long it waited for its turn.
	queued  time.Duration
	changes int
}

// minClocked is the fewest changes beside which two more statements cost nothing.
const minClocked = 32

// readClock queues a reading of the server's clock.
func (b *batch) readClock(ctx context.Context, into *time.Time) {
	if b.clock.changes >= minClocked {
		b.own(ctx, "SELECT clock_timestamp()").each = func(r store.Row) error { return r.Scan(into) }
	}
}

func (b *batch) reportTimes() {
	switch c := &b.clock; {
	case !c.ended.IsZero():
		b.report(store.Times{Held: max(0, c.ended.Sub(c.began)), Queued: c.queued})
	case !c.sent.IsZero():
		b.report(store.Times{Held: time.Since(c.sent), Queued: c.queued})
	}
}
