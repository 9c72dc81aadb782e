package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/statemachine"
)

// maxBatch is the most records of one partition in a transaction.
const maxBatch = 3000

// batcher is what an engineer who needs speed would write: a worker for each
// partition, and a transaction for each run of its records. It keeps no history,
// parks nothing and fences nobody, and one bad statement stops its partition.
type batcher struct {
	*child
	machine *statemachine.Machine
}

func (c *child) runBatching(ctx context.Context) error {
	machine, err := c.Machine.Compile()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	partitions := startWorkers(c.Share*c.w.processes, 1024, fail, batcher{c, machine}.apply)
	return c.poll(ctx, func(fetches kgo.Fetches, pending *sync.WaitGroup) {
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for records := range slices.Chunk(p.Records, maxBatch) {
				partitions.submit(ctx, uint64(p.Partition), records, pending)
			}
		})
	})
}

// decided is what a batcher has to write for some records.
type decided struct {
	keys     []string
	entities map[string]entity
	// applied are the events that cause a write.
	applied []*event
}

func (b batcher) apply(ctx context.Context, records []*kgo.Record) error {
	events := make([]event, len(records))
	for i, r := range records {
		if err := json.Unmarshal(r.Value, &events[i]); err != nil {
			return err
		}
	}
	r, err := b.decide(ctx, events)
	if err != nil {
		return err
	}
	b.wait(r.applied)
	err = retryRefused(func(attempt int) error {
		return pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error { return b.write(ctx, tx, r, attempt) })
	})
	if err == nil {
		for i := range events {
			b.timeSince(events[i].Sent)
		}
		b.finished(len(events))
	}
	return err
}

func (b batcher) decide(ctx context.Context, events []event) (decided, error) {
	r := decided{entities: map[string]entity{}}
	for i := range events {
		r.entities[events[i].Key] = entity{State: b.machine.Initial()}
	}
	r.keys = slices.Sorted(maps.Keys(r.entities))
	// The partition's entities are this worker's alone, so it reads them without a lock.
	var key string
	var stored entity
	rows, _ := b.pool.Query(ctx, `SELECT key, seq, state FROM entities WHERE key = ANY ($1)`, r.keys) // the error comes with the rows
	if _, err := pgx.ForEachRow(rows, []any{&key, &stored.Seq, &stored.State}, func() error { r.entities[key] = stored; return nil }); err != nil {
		return r, err
	}
	listed, err := b.lookUp(ctx, events)
	if err != nil {
		return r, err
	}
	for i := range events {
		e := &events[i]
		switch now := r.entities[e.Key]; {
		case e.Seq > now.Seq+1:
			return r, fmt.Errorf("%s has a gap between %d and %d", e.Key, now.Seq, e.Seq)
		case e.Seq == now.Seq+1:
			if to, verdict := b.machine.Next(now.State, e.Type); verdict == statemachine.Legal && listed(e) {
				now.State, r.applied = to, append(r.applied, e)
			}
			r.entities[e.Key] = entity{e.Seq, now.State}
		}
	}
	return r, nil
}

// lookUp asks the catalog about all of the events at once.
func (b batcher) lookUp(ctx context.Context, events []event) (listed func(*event) bool, err error) {
	if b.w.write != insertIfListed {
		return func(*event) bool { return true }, nil
	}
	found := map[int64]bool{}
	for i := range events {
		found[b.w.write.item(&events[i])] = false
	}
	var item int64
	rows, _ := b.pool.Query(ctx, `SELECT item FROM catalog WHERE item = ANY ($1)`, slices.Collect(maps.Keys(found)))
	_, err = pgx.ForEachRow(rows, []any{&item}, func() error { found[item] = true; return nil })
	return func(e *event) bool { return found[b.w.write.item(e)] }, err
}

// wait runs handlers that wait: those of an entity in turn, and all entities at once.
func (b batcher) wait(applied []*event) {
	if b.w.wait == 0 {
		return
	}
	calls := map[string]int{}
	for _, e := range applied {
		calls[e.Key]++
	}
	var all sync.WaitGroup
	for _, n := range calls {
		all.Go(func() {
			for range n {
				time.Sleep(b.w.wait)
			}
		})
	}
	all.Wait()
}
