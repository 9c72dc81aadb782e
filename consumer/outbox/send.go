package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/outgoing"
)

// outcome is what became of one partition's share of a batch.
type outcome struct {
	partition *partition
	first     int64 // the id of its first row
	began     time.Time
	published []outgoing.Receipt
	stuck     map[string]bool // keys that were set aside
	err       error
}

// start publishes rows beside the topic's goroutine, and then releases their memory.
func (t *topic) start(ctx context.Context, p *partition, rows []outgoing.Row, memory int64) {
	p.busy, t.progress = true, time.Now()
	t.sending++
	o := outcome{partition: p, first: rows[0].ID, began: t.progress, stuck: map[string]bool{}}
	go func() {
		o.err = t.send(ctx, rows, &o)
		t.memory.Release(memory)
		t.sent <- o
	}()
}

// send publishes the rows, but for those of stuck keys. A publisher does not say
// which record it failed on, so after a failure each half goes by itself, down
// to one record, whose key is then stuck.
func (t *topic) send(ctx context.Context, rows []outgoing.Row, o *outcome) error {
	rows = slices.DeleteFunc(rows, func(r outgoing.Row) bool { return o.stuck[string(r.Record.Key)] })
	err := t.publish(ctx, rows)
	refused := errors.Is(err, stream.ErrTooLarge) // the fault is known to be a record's own
	switch {
	case err == nil:
		o.published = append(o.published, outgoing.Receipts(rows)...)
		return nil
	case ctx.Err() != nil, errors.Is(err, stream.ErrNoTopic), errors.Is(err, stream.ErrUnavailable):
		return err
	case len(rows) == 1:
		o.stuck[string(rows[0].Record.Key)] = true
		if failure := t.markStuck(ctx, &rows[0], err); failure != nil || refused {
			return failure
		}
		return err // it may be the broker's fault, so the other keys get a pause
	case !refused:
		t.warn(ctx, "publishing failed; trying fewer records", "topic", t.name, "records", len(rows), "error", err)
	}
	half := len(rows) / 2
	if err := t.send(ctx, rows[:half], o); err != nil {
		return err
	}
	return t.send(ctx, rows[half:], o)
}

func (t *topic) publish(ctx context.Context, rows []outgoing.Row) error {
	if len(rows) == 0 {
		return nil
	}
	records := make([]stream.Record, len(rows))
	for i := range rows {
		records[i] = rows[i].Record
	}
	return t.cfg.Publisher.Publish(ctx, records...)
}

func (t *topic) returned(o outcome) {
	t.sending--
	t.outcomes, t.progress = append(t.outcomes, o), time.Now()
	if len(o.published) > 0 {
		t.published = t.progress
	}
}

// settle deletes what was published, and sends back the partitions that failed.
func (t *topic) settle(ctx context.Context) error {
	var published []outgoing.Receipt
	for _, o := range t.outcomes {
		published = append(published, o.published...)
	}
	err := t.forget(ctx, published)
	for _, o := range t.outcomes {
		p := o.partition
		p.busy = false
		if len(o.stuck) > 0 {
			t.anyStuck = true
			t.dropPage()
		}
		if err != nil || o.err != nil {
			p.next = min(p.next, o.first)
		}
		if o.err == nil {
			p.pause = 0
			continue
		}
		t.warn(ctx, "publishing failed; messages wait and nothing is lost", "topic", t.name, "error", o.err)
		p.pause = longer(p.pause)
		if p.resume = time.Now().Add(p.pause); t.published.Before(o.began) {
			t.handOver(ctx)
		}
	}
	t.outcomes = nil
	return err
}

// forget deletes published rows. Stopping gives it a moment more, to spare
// duplicates.
func (t *topic) forget(ctx context.Context, published []outgoing.Receipt) error {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	return outgoing.Delete(grace, t.store, t.name, published)
}
