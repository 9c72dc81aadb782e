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
	id int64
	// era is the one in which it began. In another the store may lack the outcomes.
	era  *era
	left []store.MalformedRef
	// sent are those of the latest step that hold an event, and unsettled counts the ones in flight.
	sent      []store.MalformedRef
	unsettled atomic.Int32
	dropped   atomic.Bool

	read, malformed int
}

// retryMalformed takes a step, and reports whether there are more.
func (u *upkeep) retryMalformed(ctx context.Context, id int64) (more bool, err error) {
	entities, r := u.fenced(), u.retry
	if u.era.Stage != store.Live {
		return false, nil
	}
	if r == nil || r.id != id || r.era.Era != u.era.Era || r.dropped.Load() {
		r = &retry{id: id, era: u.era}
		if r.left, err = entities.MalformedToRetry(ctx); err != nil {
			return false, err
		}
		u.retry = r
	}
	if r.unsettled.Load() > 0 || r.dropped.Load() {
		return !r.dropped.Load(), nil
	}
	if err := entities.DropMalformed(ctx, r.sent); err != nil {
		return false, err
	}
	if r.read, r.sent = r.read+len(r.sent), nil; len(r.left) > 0 {
		err := u.sendMalformed(ctx, r)
		return err == nil, err
	}
	result := fmt.Sprintf("recovered %s; %d still malformed", words.Count(r.read, "record"), r.malformed)
	if r.read == 0 {
		result = store.Nothing + result
	}
	if err = entities.Finish(ctx, r.id, result, u.micros()); err == nil {
		u.retry = nil
	}
	return false, err
}

// decodeMalformed reads the first few of some stored records again, with nil for one that is gone.
func (u *upkeep) decodeMalformed(ctx context.Context, refs []store.MalformedRef) ([]*record, error) {
	topics, err := store.ReadCheckpoints(ctx, u.Store, u.Source.Group())
	if err != nil {
		return nil, err
	}
	bodies, err := u.entities(u.m).ReadMalformed(ctx, refs)
	records := make([]*record, len(bodies))
	for i, body := range bodies {
		if body != nil && err == nil {
			records[i] = newRecord(&body.Record)
			err = u.decode(ctx, u.m, topics[body.Record.Partition].TopicID, records[i])
		}
	}
	return records, err
}

func (u *upkeep) sendMalformed(ctx context.Context, r *retry) error {
	m := u.m
	records, err := u.decodeMalformed(ctx, r.left)
	if err != nil {
		return err
	}
	var events []*record
	var sent []store.MalformedRef
	for i, record := range records {
		if record == nil {
			continue
		}
		if record.malformed == nil {
			sent = append(sent, r.left[i])
		}
		if record.retry = r; record.malformed == nil && !record.tombstone {
			events = append(events, record)
		}
	}
	r.left, r.sent, r.malformed = r.left[len(records):], sent, r.malformed+len(records)-len(sent)
	r.unsettled.Store(int32(len(events)))
	u.post(func() { u.table.accept(m, events) })
	return nil
}

func (r *retry) settle(durable bool) {
	if !durable {
		r.dropped.Store(true)
	}
	r.unsettled.Add(-1)
}
