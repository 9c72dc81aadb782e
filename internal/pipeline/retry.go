package pipeline

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

// retry is an operator's request to read a machine's malformed records again. Those that now
// hold an event arrive like any other, and are removed once that has a durable outcome.
type retry struct {
	id   int64
	left []store.MalformedRef
	// sent are those of the latest step that hold an event, and unsettled counts the ones in flight.
	sent      []store.MalformedRef
	unsettled atomic.Int32
	dropped   atomic.Bool

	read, malformed int
}

// retryMalformed takes a step, and reports whether there are more.
func (t *timers) retryMalformed(ctx context.Context, m *Machine) (more bool, err error) {
	entities, r := t.entities(m), t.retries[m]
	if r == nil {
		if a := t.latest(); a == nil || !a.leads(m) {
			return false, nil
		}
		r = &retry{}
		if r.id, r.left, err = entities.MalformedToRetry(ctx); r.id == 0 || err != nil {
			return false, err
		}
		t.retries[m] = r
	}
	if r.unsettled.Load() > 0 || r.dropped.Load() { // only a process that stops drops any
		return !r.dropped.Load(), nil
	}
	if err := entities.DropMalformed(ctx, r.sent); err != nil {
		return false, err
	}
	if r.read, r.sent = r.read+len(r.sent), nil; len(r.left) > 0 {
		err := t.sendMalformed(ctx, m, r)
		return err == nil, err
	}
	result := fmt.Sprintf("read %s; %d still malformed", words.Count(r.read, "record"), r.malformed)
	if r.read == 0 {
		result = store.Nothing + result
	}
	if err = entities.Finish(ctx, r.id, result, t.micros()); err == nil {
		delete(t.retries, m)
	}
	return false, err
}

func (t *timers) sendMalformed(ctx context.Context, m *Machine, r *retry) error {
	topics, err := store.ReadCheckpoints(ctx, t.Store, t.Source.Group())
	if err != nil {
		return err
	}
	bodies, err := t.entities(m).ReadMalformed(ctx, r.left)
	if err != nil {
		return err
	}
	var events []*record
	var sent []store.MalformedRef
	for i, body := range bodies {
		if body == nil {
			continue
		}
		record := newRecord(&body.Record)
		if err := t.decode(ctx, m, topics[body.Record.Partition].TopicID, record); err != nil {
			return err
		}
		if record.malformed == nil {
			sent = append(sent, r.left[i])
		}
		if record.retry = r; record.malformed == nil && !record.tombstone {
			events = append(events, record)
		}
	}
	r.left, r.sent, r.malformed = r.left[len(bodies):], sent, r.malformed+len(bodies)-len(sent)
	r.unsettled.Store(int32(len(events)))
	t.post(func() { t.table.accept(m, events) })
	return nil
}

func (r *retry) settle(durable bool) {
	if !durable {
		r.dropped.Store(true)
	}
	r.unsettled.Add(-1)
}
