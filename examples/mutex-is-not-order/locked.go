package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer/sqlitestore"
)

// withLocks spreads the orders over n locks, and holds one around the whole of
// each event. Workers take the events in the order of their arrival.
func withLocks(n int) contender {
	return func(ctx context.Context, store *sqlitestore.Store, events []event, meter *meter) error {
		locks := make([]sync.Mutex, n)
		var group errgroup.Group
		group.SetLimit(workers)
		for _, e := range events {
			group.Go(func() error {
				order, err := strconv.Atoi(e.Key)
				if err != nil {
					return err
				}
				unlock := meter.lock(&locks[order%n])
				defer unlock()
				time.Sleep(slowWork)
				_, err = store.DB().ExecContext(ctx, setStatus, e.Key, int64(e.Seq), e.Type)
				return err
			})
		}
		return group.Wait()
	}
}
