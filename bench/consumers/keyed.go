package main

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// poll passes what franz-go fetches to dispatch, which counts unfinished work in
// pending. A fetch's offsets are committed once all work up to it is finished.
func (c *child) poll(ctx context.Context, dispatch func(fetches kgo.Fetches, pending *sync.WaitGroup)) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(c.Kafka), kgo.ConsumerGroup(c.Group), kgo.ConsumeTopics(c.Topic), kgo.AutoCommitMarks(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(500*time.Millisecond), kgo.MetadataMinAge(metadataRetry),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			c.assigned(len(topics[c.Topic]))
		}))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := c.awaitRelease(ctx); err != nil {
		return err
	}
	marks := make(chan func(), 1024)
	defer close(marks)
	go func() {
		for mark := range marks {
			mark()
		}
	}()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		if !fetches.Empty() {
			c.received()
		}
		var lasts []*kgo.Record
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { lasts = append(lasts, p.Records[max(0, len(p.Records)-1):]...) })
		pending := new(sync.WaitGroup)
		dispatch(fetches, pending)
		marks <- func() {
			pending.Wait()
			client.MarkCommitRecords(lasts...)
		}
	}
}

// workers are goroutines that each do their tasks in the order given.
type workers[T any] []chan task[T]

type task[T any] struct {
	value   T
	pending *sync.WaitGroup
}

// startWorkers starts n, for the life of the process. One that fails stops.
func startWorkers[T any](n, depth int, fail func(error), do func(context.Context, T) error) workers[T] {
	queues := make(workers[T], n)
	for i := range queues {
		queues[i] = make(chan task[T], depth)
		go func() {
			for t := range queues[i] {
				// pgx is faster with a context that cannot end.
				if err := do(context.Background(), t.value); err != nil {
					fail(err)
					return
				}
				t.pending.Done()
			}
		}()
	}
	return queues
}

func (w workers[T]) submit(ctx context.Context, hash uint64, value T, pending *sync.WaitGroup) {
	pending.Add(1)
	select {
	case w[hash%uint64(len(w))] <- task[T]{value, pending}:
	case <-ctx.Done():
	}
}

// runKeyed gives each entity to one worker. The queues are deep, so that a
// worker that falls behind does not leave the others idle.
func (c *child) runKeyed(ctx context.Context, handle func(context.Context, []byte) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	keyed := startWorkers(c.Workers, max(256, 65536/c.Workers), fail, handle)
	seed := maphash.MakeSeed()
	return c.poll(ctx, func(fetches kgo.Fetches, pending *sync.WaitGroup) {
		fetches.EachRecord(func(r *kgo.Record) { keyed.submit(ctx, maphash.Bytes(seed, r.Key), r.Value, pending) })
	})
}

// runFloor copies each partition's receipts in bulk, and checks nothing.
func (c *child) runFloor(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	copiers := startWorkers(4, 16, fail, func(ctx context.Context, records []*kgo.Record) error {
		n, err := c.pool.CopyFrom(ctx, pgx.Identifier{"receipts"}, []string{"key", "seq", "amount"},
			pgx.CopyFromSlice(len(records), func(i int) ([]any, error) {
				var e event
				err := json.Unmarshal(records[i].Value, &e)
				return []any{e.Key, e.Seq, e.Amount}, err
			}))
		c.finished(int(n))
		return err
	})
	return c.poll(ctx, func(fetches kgo.Fetches, pending *sync.WaitGroup) {
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { copiers.submit(ctx, uint64(p.Partition), p.Records, pending) })
	})
}
