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
			retry_at = excluded.retry_at + /*pg: least */ /*sqlite: min */ (excluded.since - s.since, @latest - @soonest)`)
	readDue = store.NewStatement("topic:text n",
		"SELECT key, id FROM inorder_outbox_stuck WHERE topic = @topic AND retry_at <="+now+"ORDER BY retry_at LIMIT @n")
)

// markStuck sets a key aside. The row must be the key's oldest.
func (t *topic) markStuck(ctx context.Context, row *outgoing.Row, cause error) error {
	key := string(row.Record.Key)
	t.sawStuck = time.Now()
	t.warn(ctx, "a message was not published; it and its key's later ones wait",
		"topic", t.name, "key", key, "seq", row.Seq, "error", cause)
	return t.store.Run(ctx, upsertStuck.Set(1).Text(t.name, key).Int(row.ID).Text(store.Printable(cause.Error())).
		Int(minRetry.Microseconds(), maxRetry.Microseconds()))
}

type stuckKey struct {
	key []byte
	id  int64
}

// retryStuck tries the first record of the stuck keys that are due.
func (t *topic) retryStuck(ctx context.Context) error {
	if time.Since(t.retried) < minRetry {
		return nil
	}
	defer func() { t.retried = time.Now() }()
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
	rows, err := outgoing.ByID(ctx, t.store, t.name, k.id)
	if err != nil {
		return false, err
	}
	if err := t.publish(ctx, rows); err != nil {
		return false, t.markStuck(ctx, &rows[0], err)
	}
	if err := t.forget(ctx, rows); err != nil {
		return false, err
	}
	return true, t.free(ctx, string(k.key))
}
