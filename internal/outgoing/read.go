package outgoing

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Row is a row of inorder_outbox.
type Row struct {
	ID      int64
	Seq     sequence.Number
	Message Message
	Record  stream.Record
}

const (
	selectRows = "SELECT id, seq, at, topic, key, type, event_id, headers, value FROM inorder_outbox AS o "
	// A scalar subquery leaves the planner no join to choose over the index order.
	flowing = ` o.topic = @topic AND
		(SELECT 1 FROM inorder_outbox_stuck AS s WHERE s.topic = @topic AND s.key = o.key) IS NULL `
)

var (
	readOldest = store.NewStatement("topic:text n bytes", selectRows+"WHERE"+flowing+`AND id <= (
		SELECT max(id) FROM (
			SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS earlier FROM (
				SELECT id, length(key) + length(event_id) + length(headers) + length(value) AS size
				FROM inorder_outbox AS o WHERE`+flowing+`ORDER BY id LIMIT @n) AS page
		) AS sized WHERE earlier < @bytes) ORDER BY id`)
	readOne = store.NewStatement("topic:text id", selectRows+"WHERE topic = @topic AND id = @id")
	// After a failover to a replica that was behind, an id may name a newer record.
	deleteRows = store.NewStatement("topic:text ids:text latest", `DELETE FROM inorder_outbox
		WHERE topic = @topic AND at <= @latest AND
			/*pg: id = ANY (ARRAY(SELECT unnest(string_to_array(@ids, ',')::bigint[]))) */
			/*sqlite: id IN (SELECT value FROM json_each('[' || @ids || ']')) */`)
)

// Oldest returns the first records of a topic, leaving out stuck entities: at
// most n, of which only the last goes beyond bytes.
func Oldest(ctx context.Context, c store.Conn, topic string, n, bytes int) ([]Row, error) {
	return read(ctx, c, readOldest.Set(1).Text(topic).Int(int64(n), int64(bytes)))
}

// ByID returns one record, or none if it is gone.
func ByID(ctx context.Context, c store.Conn, topic string, id int64) ([]Row, error) {
	return read(ctx, c, readOne.Set(1).Text(topic).Int(id))
}

// All returns a topic's records, in order.
func All(ctx context.Context, c store.Conn, topic string) (rows []Row, err error) {
	err = c.Query(ctx, selectRows+"WHERE topic = $1 ORDER BY id", []any{topic}, scanInto(&rows))
	return rows, err
}

func read(ctx context.Context, c store.Conn, set *store.Set) (rows []Row, err error) {
	set.Each = scanInto(&rows)
	err = c.Run(ctx, set)
	return rows, err
}

func scanInto(rows *[]Row) func(store.Row) error {
	return func(r store.Row) error {
		var row Row
		var at int64
		var topic string
		var key, id, headers []byte
		m := &row.Message
		if err := r.Scan(&row.ID, (*int64)(&row.Seq), &at, &topic, &key, &m.Type, &id, &headers, &m.Payload); err != nil {
			return err
		}
		if m.ID = string(id); len(headers) > 0 {
			if err := json.Unmarshal(headers, &m.Headers); err != nil {
				return fmt.Errorf("read the headers of outbox row %d: %w", row.ID, err)
			}
		}
		row.Record = m.Record(topic, key, row.Seq)
		row.Record.Time = time.UnixMicro(at)
		*rows = append(*rows, row)
		return nil
	}
}

// Delete removes published records, all of one topic.
func Delete(ctx context.Context, c store.Conn, rows []Row) error {
	if len(rows) == 0 {
		return nil
	}
	var ids []byte
	var latest int64
	for i := range rows {
		ids = strconv.AppendInt(append(ids, ','), rows[i].ID, 10)
		latest = max(latest, rows[i].Record.Time.UnixMicro())
	}
	return c.Run(ctx, deleteRows.Set(1).Text(rows[0].Record.Partition.Topic, string(ids[1:])).Int(latest))
}
