package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

const (
	maxChunk = 256
	// recordOverhead is about what the pipeline's own structures add to a record, and
	// headerOverhead to each of its headers.
	recordOverhead, headerOverhead = 1536, 40
	// throttledPause is the time per record while most handlers fail.
	throttledPause = 500 * time.Microsecond
)

// Deliver implements stream.Assignment. It decodes in the caller's goroutine.
func (a *assignment) Deliver(ctx context.Context, b stream.Batch) error {
	m := a.byTopic[b.Partition.Topic]
	if m == nil || a.partitions[b.Partition] == nil {
		return fmt.Errorf("the source delivered %v, which is not assigned", b.Partition)
	}
	a.track(&b, nil, 0) // the lag shows even if decoding has to wait
	for rest := b.Records; len(rest) > 0; {
		records, err := a.takeIn(ctx, m, &b, rest)
		if err != nil {
			return err
		}
		n := len(records)
		a.track(&b, records, rest[n-1].Offset+1)
		a.post(func() { a.table.accept(m, records) })
		clear(rest[:n])
		rest = rest[n:]
	}
	a.track(&b, nil, b.Next)
	return nil
}

// takeIn waits for room for the first of raw, and decodes them.
func (a *assignment) takeIn(ctx context.Context, m *Machine, b *stream.Batch, raw []stream.Record) (records []*record, err error) {
	share := a.budget.size / 8
	n, taken := 0, int64(0)
	for ; n < min(len(raw), maxChunk) && taken < share && (n == 0 || taken+a.cost(&raw[n]) <= a.budget.size); n++ {
		taken += a.cost(&raw[n])
	}
	if a.throttled.Load() && a.throttle.enter(ctx, a.rt) {
		sleep(ctx, a.rt, time.Duration(n)*throttledPause)
		a.throttle.leave()
	}
	if err := a.budget.take(ctx, a.rt, taken); err != nil {
		return nil, err
	}
	// Records are allocated one by one, so that one which lingers pins no others.
	// A payload that decoding has made is known only now, and may end the chunk.
	records, charged := make([]*record, 0, n), int64(0)
	for i := 0; i < n && charged <= taken+share; i++ {
		r := newRecord(&raw[i])
		if cause := b.Unreadable[raw[i].Offset]; cause != nil {
			r.malformed = errors.New(store.CutShort + strings.TrimPrefix(cause.Error(), store.CutShort))
		} else if err := a.decode(ctx, m, a.partitions[b.Partition].topicID, r); err != nil {
			a.budget.give(taken)
			return nil, err
		}
		if r.Tenure, r.Size = a.tenure, a.cost(&raw[i]); len(r.Payload) > len(r.Record.Value) {
			r.Size += int64(len(r.Payload))
		}
		r.charged, charged, records = true, charged+r.Size, append(records, r)
	}
	if charged != taken {
		a.budget.give(taken - charged)
	}
	return records, nil
}

func (s *shared) cost(r *stream.Record) int64 {
	return min(int64(r.Size()+recordOverhead+headerOverhead*len(r.Headers)), s.budget.size)
}
