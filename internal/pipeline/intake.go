package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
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

// Deliver implements stream.Assignment. It decodes in the caller's goroutine, for each machine that keeps up.
func (a *assignment) Deliver(ctx context.Context, b stream.Batch) error {
	part := a.partitions[b.Partition]
	if part == nil {
		return fmt.Errorf("the source delivered %v, which is not assigned", b.Partition)
	}
	if n := len(b.Records); n > 0 {
		b.Next = max(b.Next, b.Records[n-1].Offset+1)
	}
	a.mu.Lock()
	part.advance(b.Term, b.Next)
	part.end, part.reported = b.End, true // the lag shows even if decoding has to wait
	tracks := slices.DeleteFunc(slices.Clone(part.tracks), func(t *track) bool { return t.behind })
	a.mu.Unlock()
	for i, t := range tracks {
		records := b.Records
		if t.handover != nil {
			if !a.rt.Wait(ctx, t.handover, 0) {
				return ctx.Err()
			}
			records = records[countBefore(records, t.overtook):]
		}
		if err := a.take(ctx, t, &b, records, i == len(tracks)-1); err != nil {
			return err
		}
	}
	return nil
}

func countBefore(records []stream.Record, offset stream.Offset) int {
	n, _ := slices.BinarySearchFunc(records, offset, func(r stream.Record, offset stream.Offset) int { return cmp.Compare(r.Offset, offset) })
	return n
}

// take has a track's machine consume the rest of a batch. If it is the last to, each record is let go of as it is taken.
func (a *assignment) take(ctx context.Context, t *track, b *stream.Batch, rest []stream.Record, last bool) error {
	if err := a.noticeTruncation(ctx, t, b); err != nil {
		return err
	}
	if t.limit != noLimit {
		rest = rest[:countBefore(rest, t.limit)]
	}
	for len(rest) > 0 && !t.retired.Load() {
		n, had := 1, t.had(rest[0].Offset, b.Term)
		for n < min(len(rest), maxChunk) && t.had(rest[n].Offset, b.Term) == had {
			n++
		}
		if had {
			t.m.Counters.Events.add(entity.Duplicate, n)
		} else {
			records, err := a.takeIn(ctx, t.m, b, rest[:n])
			if err != nil {
				return err
			}
			n = len(records)
			a.admit(t, b.Term, records, rest[n-1].Offset+1)
			a.post(func() { a.table.accept(t.m, records) })
		}
		if last {
			clear(rest[:n])
		}
		rest = rest[n:]
	}
	if !t.retired.Load() { // or it may have left part of an earlier batch
		a.admit(t, b.Term, nil, min(b.Next, t.limit))
	}
	return nil
}

// takeIn waits for room for the first of raw, and decodes them.
func (a *assignment) takeIn(ctx context.Context, m *Machine, b *stream.Batch, raw []stream.Record) (records []*record, err error) {
	share := a.budget.size / 8
	n, taken := 0, int64(0)
	for ; n < len(raw) && taken < share && (n == 0 || taken+a.cost(&raw[n]) <= a.budget.size); n++ {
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
