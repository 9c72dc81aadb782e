package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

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

func (b batcher) apply(ctx context.Context, records []*kgo.Record) error {
	events, entities := make([]event, len(records)), map[string]entity{}
	for i, r := range records {
		if err := json.Unmarshal(r.Value, &events[i]); err != nil {
			return err
		}
		entities[events[i].Key] = entity{State: b.machine.Initial()}
	}
	keys := slices.Sorted(maps.Keys(entities))
	// The partition's entities are this worker's alone, so it reads them without a lock.
	var key string
	var stored entity
	rows, _ := b.pool.Query(ctx, `SELECT key, seq, state FROM entities WHERE key = ANY ($1)`, keys) // the error comes with the rows
	if _, err := pgx.ForEachRow(rows, []any{&key, &stored.Seq, &stored.State}, func() error { entities[key] = stored; return nil }); err != nil {
		return err
	}
	var applied []*event
	for i := range events {
		e := &events[i]
		switch now := entities[e.Key]; {
		case e.Seq > now.Seq+1:
			return fmt.Errorf("%s has a gap between %d and %d", e.Key, now.Seq, e.Seq)
		case e.Seq == now.Seq+1:
			to, verdict := b.machine.Next(now.State, e.Type)
			if entities[e.Key] = (entity{e.Seq, to}); verdict == statemachine.Legal {
				applied = append(applied, e)
			}
		}
	}
	err := pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error { return b.write(ctx, tx, keys, entities, applied) })
	if err == nil {
		for i := range events {
			b.timeSince(events[i].Sent)
		}
		b.finished(len(events))
	}
	return err
}

func (b batcher) write(ctx context.Context, tx pgx.Tx, keys []string, entities map[string]entity, applied []*event) error {
	numbers, states := make([]int64, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		numbers[i], states[i] = entities[key].Seq, entities[key].State
	}
	_, err := tx.Exec(ctx, `INSERT INTO entities SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])
		ON CONFLICT (key) DO UPDATE SET seq = excluded.seq, state = excluded.state`, keys, numbers, states)
	if err != nil || b.w.write == noWrite {
		return err
	}
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"receipts"}, []string{"key", "seq", "amount"},
		pgx.CopyFromSlice(len(applied), func(i int) ([]any, error) { return []any{applied[i].Key, applied[i].Seq, applied[i].Amount}, nil }))
	return err
}
