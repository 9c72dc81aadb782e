package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	maxChunk = 256
	// recordOverhead is about what the pipeline's own structures add to a record.
	recordOverhead = 1536
	// throttledPause is the time per record while most handlers fail.
	throttledPause = 500 * time.Microsecond
)

// Deliver implements stream.Assignment. It decodes in the caller's goroutine.
func (a *assignment) Deliver(ctx context.Context, b stream.Batch) error {
	p, m, part := a.p, a.p.byTopic[b.Partition.Topic], a.partitions[b.Partition]
	if m == nil || part == nil {
		return fmt.Errorf("the source delivered %v, which is not assigned", b.Partition)
	}
	for records := b.Records; len(records) > 0; {
		n, cost := 0, int64(0)
		for ; n < min(len(records), maxChunk) && cost < p.budgetSize/8; n++ {
			if n > 0 && cost+p.cost(&records[n]) > p.budgetSize {
				break
			}
			cost += p.cost(&records[n])
		}
		if err := p.makeRoom(ctx, n, cost); err != nil {
			return err
		}
		// Events are allocated one by one, so that one which lingers pins no others.
		c, events := &chunk{marks: make([]mark, n)}, make([]*event, n)
		for i := range events {
			ev := &event{chunk: c, index: i, cost: p.cost(&records[i])}
			events[i], c.marks[i].offset = ev, records[i].Offset
			if cause := b.Unreadable[records[i].Offset]; cause != nil {
				ev.Record, ev.Payload, ev.Seq, ev.malformed = records[i], records[i].Value, sequence.None, cause
			} else if err := p.decode(ctx, m, part.topicID, &records[i], ev); err != nil {
				p.budget.Release(cost)
				return err
			}
		}
		a.track(&b, c, records[n-1].Offset+1)
		p.post(func() { p.accept(m, events) })
		clear(records[:n])
		records = records[n:]
	}
	a.track(&b, nil, b.Next)
	return nil
}

func (p *pipeline) cost(r *stream.Record) int64 {
	return min(int64(r.Size()+recordOverhead), p.budgetSize)
}

func (p *pipeline) makeRoom(ctx context.Context, records int, cost int64) error {
	if p.throttled.Load() {
		select {
		case p.throttle <- struct{}{}:
			delay.For(ctx, time.Duration(records)*throttledPause)
			<-p.throttle
		case <-ctx.Done():
		}
	}
	if ctx.Err() == nil && p.budget.TryAcquire(cost) {
		return nil
	}
	p.starved.Add(1)
	defer p.starved.Add(-1)
	return p.budget.Acquire(ctx, cost)
}

// accept queues each event with its entity.
func (p *pipeline) accept(m *machine, events []*event) {
	for _, ev := range events {
		switch {
		case ev.tombstone:
			m.counters.events.add(store.Tombstone, 1)
			p.finish(ev, true)
		case ev.malformed != nil:
			p.keeper.waiting.push(badEvent{m, ev})
		default:
			e := p.entity(m, ev.key)
			e.enqueue(ev, p.now)
			p.step(e)
		}
	}
}

// finish lets go of an event. Unless its outcome is durable, its partition's
// offset stays behind it for good.
func (p *pipeline) finish(ev *event, durable bool) {
	if ev.chunk != nil {
		ev.chunk.close(ev.index, durable)
	}
	p.freed += ev.cost
	if durable {
		p.watch.progress = p.now
	}
}
