package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/outgoing"
)

const (
	batchRecords = 2000
	batchBytes   = 4 << 20
)

// topic is a relay's work on one topic. Every batch starts from each key's
// oldest record, and a record is deleted only after its acknowledgement, so the
// order holds even while two relays believe that the topic is theirs.
type topic struct {
	*shift
	name     string
	next     time.Time     // when its turn comes
	pause    time.Duration // since its last success
	failing  bool          // pause was not zero as its batch began
	leased   time.Time
	retried  time.Time // when stuck keys were last looked at
	sawStuck time.Time // when a key was last found stuck, or still stuck
}

// serve publishes one batch, and sets the topic's next turn.
func (t *topic) serve(ctx context.Context) {
	began := time.Now()
	found, err := t.relay(ctx)
	var rest time.Duration
	switch {
	case err != nil:
		t.warn(ctx, "relaying failed; messages wait and nothing is lost", "topic", t.name, "error", err)
		t.release(ctx, t.name) // another relay may fare better
		t.leased, t.pause = time.Time{}, longer(t.pause)
		rest = t.pause
	case found == 0:
		// All that is there is stuck, and reading past many keys is costly.
		rest = max(t.cfg.Poll, min(4*time.Since(began), time.Second))
	default:
		t.pause = 0
	}
	t.next = time.Now().Add(rest)
}

func (t *topic) relay(ctx context.Context) (found int, err error) {
	if mine, err := t.lease(ctx); !mine {
		return 0, err
	}
	if err := t.retryStuck(ctx); err != nil {
		return 0, err
	}
	if err := t.shelve(ctx); err != nil {
		return 0, err
	}
	rows, err := outgoing.Oldest(ctx, t.store, t.name, batchRecords, batchBytes)
	if err != nil {
		return 0, err
	}
	return len(rows), t.send(ctx, rows, map[string]bool{})
}

// send publishes and deletes the rows, but for those of stuck keys. A publisher
// does not say which record it failed on, so after a failure each half goes by
// itself, down to one record, whose key is then stuck.
func (t *topic) send(ctx context.Context, rows []outgoing.Row, stuck map[string]bool) error {
	rows = slices.DeleteFunc(rows, func(r outgoing.Row) bool { return stuck[string(r.Record.Key)] })
	err := t.publish(ctx, rows)
	switch {
	case err == nil:
		return t.forget(ctx, rows)
	case ctx.Err() != nil, errors.Is(err, stream.ErrNoTopic):
		return err
	case len(rows) == 1:
		stuck[string(rows[0].Record.Key)] = true
		if failure := t.markStuck(ctx, &rows[0], err); failure != nil || refused(err) {
			return failure
		}
		return err // it may be the broker's fault, so the other keys get a pause
	case !refused(err):
		t.warn(ctx, "publishing failed; trying fewer records", "topic", t.name, "records", len(rows), "error", err)
	}
	half := len(rows) / 2
	if err := t.send(ctx, rows[:half], stuck); err != nil {
		return err
	}
	return t.send(ctx, rows[half:], stuck)
}

// refused reports whether the fault is known to be a record's own.
func refused(err error) bool { return errors.Is(err, stream.ErrTooLarge) }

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

// forget deletes published rows. Stopping gives it a moment more, to spare
// duplicates.
func (t *topic) forget(ctx context.Context, rows []outgoing.Row) error {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	return outgoing.Delete(grace, t.store, rows)
}
