package outgoing

import (
	"context"

	"github.com/inorder/inorder/internal/store"
)

// admitRows is the most records that join a snapshot at once.
const admitRows = 10_000

const (
	selectUnadmitted = "SELECT id FROM inorder_outbox FORCE INDEX (inorder_outbox_xid) WHERE xid = 0 ORDER BY id LIMIT $1"
	nextXID          = "INSERT INTO inorder_outbox_xids VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET latest = latest + 1"
)

var setXID = store.NewStatement("id xid", "UPDATE inorder_outbox AS t SET xid = @xid {FROM} WHERE t.id = @id")

// admit has MySQL's oldest committed records join the next snapshot. They are read in one
// statement and in order, so none joins before an earlier one of its key. Relays take turns.
func admit(ctx context.Context, d store.Driver) error {
	if found, err := store.QueryRow(ctx, d, selectUnadmitted, []any{1}, new(int64)); !found {
		return err
	}
	return d.InTx(ctx, func(c store.Conn) error {
		var xid int64
		if _, err := store.QueryRow(ctx, c, nextXID+"; SELECT latest FROM inorder_outbox_xids", nil, &xid); err != nil {
			return err
		}
		set := setXID.Set(0)
		if err := c.Query(ctx, selectUnadmitted, []any{admitRows}, func(r store.Row) error {
			var id int64
			err := r.Scan(&id)
			set.Int(id, xid)
			return err
		}); err != nil {
			return err
		}
		return c.Run(ctx, set)
	})
}
