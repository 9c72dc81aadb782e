package outbox

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
)

const (
	// A stuck key waits for as long as it has been stuck, within these bounds.
	minRetry, maxRetry = 500 * time.Millisecond, 30 * time.Second
	// retryShare is the most of each minRetry that goes to keys that stay stuck.
	retryShare = minRetry / 10
	maxRetries = 500
)

var (
	upsertStuck = store.NewStatement("topic:text key:bytea id cause:text soonest latest", `INSERT INTO inorder_outbox_stuck AS s
		VALUES (@topic, @key, @id,`+now+`,`+now+`+ @soonest, @cause)
		ON CONFLICT (topic, key) DO UPDATE SET id = excluded.id, cause = excluded.cause,
			retry_at = excluded.retry_at + /*pg: least */ /*sqlite: min */ /*mysql: least */ (excluded.since - s.since, @latest - @soonest)`)
	readDue = store.NewStatement("topic:text n",
		"SELECT key, id FROM inorder_outbox_stuck WHERE topic = @topic AND retry_at <="+now+"ORDER BY retry_at LIMIT @n")
	readAnyStuck = store.NewStatement("topic:text", "SELECT 1 FROM inorder_outbox_stuck WHERE topic = @topic LIMIT 1")
	deleteStuck  = store.NewStatement("topic:text key:bytea", "DELETE FROM inorder_outbox_stuck WHERE topic = @topic AND key = @key")
	countFreed   = store.NewStatement("topic:text",
		"INSERT INTO inorder_outbox_freed AS f VALUES (@topic, 1) ON CONFLICT (topic) DO UPDATE SET times = f.times + 1")
)

// markStuck sets a key aside. The row must be its oldest that is unpublished.
func (t *topic) markStuck(ctx context.Context, row *outgoing.Row, cause error) error {
	key := string(row.Record.Key)
	t.warn(ctx, "a message was not published; it and its key's later ones wait",
		"topic", t.name, "key", key, "seq", row.Seq, "error", cause)
	return t.store.Run(ctx, upsertStuck.Set(1).Text(t.name, key).Int(row.ID).Text(store.Printable(cause.Error())).
		Int(minRetry.Microseconds(), maxRetry.Microseconds()))
}

type stuckKey struct {
	key []byte
	id  int64
}

// retryOutcome is how a topic's stuck keys stand after they were tried again.
type retryOutcome struct {
	anyStuck bool
	freed    int64
	err      error
}

// retryStuck runs beside the topic's goroutine, and touches none of its state.
func (t *topic) retryStuck(ctx context.Context) (o retryOutcome) {
	if o.err = t.retryDue(ctx); o.err == nil {
		o.anyStuck, o.err = t.hasRow(ctx, readAnyStuck.Set(1).Text(t.name))
	}
	if o.err == nil {
		o.freed, o.err = outgoing.Freed(ctx, t.store, t.name)
	}
	return o
}

// retryDue tries the first record of the stuck keys that are due.
func (t *topic) retryDue(ctx context.Context) error {
	var due []stuckKey
	set := readDue.Set(1).Text(t.name).Int(maxRetries)
	set.Each = func(r store.Row) error {
		var k stuckKey
		err := r.Scan(&k.key, &k.id)
		due = append(due, k)
		return err
	}
	err := t.store.Run(ctx, set)
	for wasted := time.Duration(0); err == nil && len(due) > 0 && wasted < retryShare; due = due[1:] {
		began, freed := time.Now(), false
		if freed, err = t.retry(ctx, due[0]); !freed {
			wasted += time.Since(began)
		}
	}
	return err
}

// retry frees the key if its record is published now, or is gone.
func (t *topic) retry(ctx context.Context, k stuckKey) (freed bool, err error) {
	rows, err := outgoing.ByID(ctx, t.store, t.name, k.key, k.id)
	if err != nil {
		return false, err
	}
	if err := t.publish(ctx, rows); err != nil {
		return false, t.markStuck(ctx, &rows[0], err)
	}
	if err := t.forget(ctx, outgoing.Receipts(rows)); err != nil {
		return false, err
	}
	return true, t.store.Run(ctx, deleteStuck.Set(1).Text(t.name).Bytes(k.key), countFreed.Set(1).Text(t.name))
}
