package metrics

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/admin"
)

// The clock in this test is synctest's, so its times are exact.
func TestTheCacheShieldsScrapesAndTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads, takes atomic.Int64
		cache := &backlogCache{read: func(ctx context.Context) (reading, error) {
			r := reading{Backlog: admin.Backlog{Parked: reads.Add(1)}}
			select {
			case <-time.After(time.Duration(takes.Load())):
			case <-ctx.Done():
			}
			return r, ctx.Err()
		}}
		const none = 0
		for _, step := range []struct {
			name                string
			after, takes, waits time.Duration
			sees, reads         int64
		}{
			{"the first scrape reads", 0, time.Millisecond, time.Millisecond, 1, 1},
			{"the next is cached", minRest / 2, 0, 0, 1, 1},
			{"a slow read is not waited for", minRest, time.Second, scrapeWait, 1, 2},
			{"and is kept for longer", 15 * time.Second, 0, 0, 2, 2},
			{"the store hangs", 15 * time.Second, time.Hour, scrapeWait, 2, 3},
			{"reads do not pile up", time.Second, 0, 0, 2, 3},
			{"the read gives up", readTimeout, 0, 0, none, 3},
			{"the store is back", maxRest, 0, 0, 4, 4},
		} {
			time.Sleep(step.after)
			takes.Store(int64(step.takes))
			began, sees := time.Now(), int64(none)
			if r := cache.get(); r != nil {
				sees = r.Parked
			}
			if waited := time.Since(began); waited != step.waits || sees != step.sees || reads.Load() != step.reads {
				t.Fatalf("%s: waited %v and saw reading %d of %d; want %+v", step.name, waited, sees, reads.Load(), step)
			}
		}
	})
}
