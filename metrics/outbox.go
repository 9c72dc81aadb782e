package metrics

import (
	"context"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

// readFirstMessages hops along the index, so a long outbox costs no more than a
// short one.
const readFirstMessages = `WITH RECURSIVE hops(topic) AS (
		SELECT min(topic) FROM inorder_outbox
		UNION ALL
		SELECT (SELECT min(topic) FROM inorder_outbox WHERE topic > hops.topic) FROM hops WHERE topic IS NOT NULL
	) SELECT coalesce(min((SELECT at FROM inorder_outbox WHERE topic = hops.topic ORDER BY id LIMIT 1)), 0) FROM hops
	/*mysql instead: SELECT coalesce(min(at), 0) FROM (SELECT min(id) AS id FROM inorder_outbox GROUP BY topic) AS hops JOIN inorder_outbox USING (id) */`

// oldestMessage returns when the outbox's oldest was appended, or zero.
func oldestMessage(ctx context.Context, s consumer.Store) (time.Time, error) {
	var at int64
	if _, err := store.QueryRow(ctx, store.DriverOf(s), readFirstMessages, nil, &at); err != nil || at == 0 {
		return time.Time{}, err
	}
	return time.UnixMicro(at), nil
}
