package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const maxListed = 100

// Backlog is what a store's outbox has yet to publish, through any relay.
type Backlog struct {
	Messages int64
	// Oldest is when the oldest was appended, or zero. Alert on its age.
	Oldest time.Time
	// Stuck lists up to 100 keys, those stuck the longest.
	Stuck []Stuck
}

// Stuck is a key whose next message the broker has not taken.
type Stuck struct {
	Topic, Key string
	Seq        sequence.Number
	Since      time.Time
	Cause      string
}

// Backlog reads the backlog, in time proportional to it. The relay need not be
// running.
func (r *Relay) Backlog(ctx context.Context) (b Backlog, err error) {
	var oldest int64
	_, err = store.QueryRow(ctx, r.store, "SELECT count(*), coalesce(min(at), 0) FROM inorder_outbox", nil, &b.Messages, &oldest)
	if err == nil && b.Messages > 0 {
		b.Oldest = time.UnixMicro(oldest)
		b.Stuck, err = r.listStuck(ctx)
	}
	if err != nil {
		return Backlog{}, fmt.Errorf("outbox: %w", err)
	}
	return b, nil
}

func (r *Relay) listStuck(ctx context.Context) (list []Stuck, err error) {
	err = r.store.Query(ctx, `SELECT s.topic, s.key, o.seq, s.since, s.cause FROM inorder_outbox_stuck AS s
		JOIN inorder_outbox AS o ON o.topic = s.topic AND o.id = s.id ORDER BY s.since LIMIT $1`, []any{maxListed},
		func(row store.Row) error {
			var s Stuck
			var key []byte
			var since int64
			err := row.Scan(&s.Topic, &key, (*int64)(&s.Seq), &since, &s.Cause)
			s.Key, s.Since = string(key), time.UnixMicro(since)
			list = append(list, s)
			return err
		})
	return list, err
}
