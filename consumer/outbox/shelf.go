package outbox

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// The records behind a stuck key's first wait on that key's shelf, so that a
// batch need not read past them. A shelf is a value of the column topic that no
// topic can have. A remembered position would not do: a late commit can fall
// behind it.
//
// A shelf has records only while its key is stuck. Shelving locks the key's row
// in inorder_outbox_stuck, and freeing empties the shelf in the transaction that
// deletes that row.

const (
	// shelfMark sorts after the name of every topic.
	shelfMark = "'~'"
	// shelfRecords is the most that one statement moves.
	shelfRecords = 2 * batchRecords
)

func shelfOf(key string) string {
	return "(" + shelfMark + " || @topic || ' ' || /*pg: encode(" + key + ", 'hex') */ /*sqlite: lower(hex(" + key + ")) */)"
}

var (
	shelveFront = store.NewStatement("topic:text n", `UPDATE inorder_outbox SET topic = `+shelfOf("key")+`
		WHERE topic = @topic AND id /*pg: = ANY (ARRAY */ /*sqlite: IN */ (
			SELECT id FROM (
				SELECT id, key FROM inorder_outbox AS o WHERE topic = @topic AND
					(SELECT 1 FROM inorder_outbox_stuck AS s WHERE s.topic = @topic AND s.key = o.key AND s.id = o.id) IS NULL
				ORDER BY id LIMIT @n) AS front
			WHERE id > (SELECT s.id FROM inorder_outbox_stuck AS s WHERE s.topic = @topic AND s.key = front.key /*pg: FOR SHARE */)
		) /*pg: ) */ RETURNING 1`)
	unshelveFront = store.NewStatement("topic:text key:bytea n", `UPDATE inorder_outbox SET topic = @topic
		WHERE topic = `+shelfOf("@key")+` AND id <= (SELECT max(id) FROM (
			SELECT id FROM inorder_outbox WHERE topic = `+shelfOf("@key")+` ORDER BY id LIMIT @n) AS front) RETURNING 1`)
	unshelveAll = store.NewStatement("topic:text key:bytea", "UPDATE inorder_outbox SET topic = @topic WHERE topic = "+shelfOf("@key"))
	deleteStuck = store.NewStatement("topic:text key:bytea", "DELETE FROM inorder_outbox_stuck WHERE topic = @topic AND key = @key")
)

// shelve clears the front of the topic, until a batch's worth of it can flow.
func (t *topic) shelve(ctx context.Context) error {
	if time.Since(t.sawStuck) > 2*maxRetry {
		return nil
	}
	for {
		moved, err := countRows(ctx, t.store, shelveFront.Set(1).Text(t.name).Int(shelfRecords))
		if err != nil || shelfRecords-moved >= batchRecords {
			return err
		}
	}
}

// free lets a stuck key flow again. A long shelf comes back in parts first, so
// that no statement outlasts its timeout.
func (t *topic) free(ctx context.Context, key string) (err error) {
	for moved := shelfRecords; moved == shelfRecords; {
		if moved, err = countRows(ctx, t.store, unshelveFront.Set(1).Text(t.name, key).Int(shelfRecords)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return t.store.InTx(ctx, func(tx store.Conn) error {
		return tx.Run(ctx, deleteStuck.Set(1).Text(t.name, key), unshelveAll.Set(1).Text(t.name, key))
	})
}

func countRows(ctx context.Context, c store.Conn, set *store.Set) (n int, err error) {
	set.Each = func(store.Row) error {
		n++
		return nil
	}
	err = c.Run(ctx, set)
	return n, err
}
