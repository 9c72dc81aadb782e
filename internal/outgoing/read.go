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
	// Stuck says that [Oldest] found its key stuck, and left its payload out.
	Stuck bool
}

const (
	columns    = "SELECT id, seq, at, topic, key, type, event_id, headers, "
	selectRows = columns + "value, false FROM inorder_outbox "
	// The first half runs once, and usually spares each row the second. That is a
	// scalar subquery, which leaves the planner no join to choose over the index order.
	isStuck = ` (EXISTS (SELECT 1 FROM inorder_outbox_stuck WHERE topic = @topic) AND
		(SELECT 1 FROM inorder_outbox_stuck AS s WHERE s.topic = @topic AND s.key = o.key) IS NOT NULL) `
	inSpan = ` FROM inorder_outbox AS o /*mysql: FORCE INDEX (inorder_outbox_topic) */ WHERE topic = @topic AND id >= @first
		/*pg: AND pg_visible_in_snapshot(xid, (SELECT @snapshot::pg_snapshot)) */ /*mysql: AND xid BETWEEN 1 AND CAST(@snapshot AS integer) */ AND id <= `
	selectPage = columns + "CASE WHEN" + isStuck + "THEN NULL ELSE value END," + isStuck
	sized      = ` (SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS earlier FROM (
		SELECT id, length(key) + length(event_id) + length(headers) +
			CASE WHEN` + isStuck + `THEN 0 ELSE length(value) END AS size` + inSpan + `@last ORDER BY id LIMIT @n) AS page) AS sized `
)

var (
	// MySQL would read on past the id that a subquery gives.
	readOldest = store.NewStatement("topic:text snapshot:text first last n bytes",
		selectPage+inSpan+"(SELECT max(id) FROM"+sized+"WHERE earlier < @bytes) ORDER BY id /*mysql instead: "+
			selectPage+"FROM"+store.MySQL.Render(sized)+"JOIN inorder_outbox AS o USING (id) WHERE earlier < @bytes ORDER BY id */")
	readFreed = store.NewStatement("topic:text", "SELECT"+server+", coalesce((SELECT times FROM inorder_outbox_freed WHERE topic = @topic), 0)")
	// After a failover to a replica that was behind, an id may name a newer record,
	// so these two check more than the id.
	readOne = store.NewStatement("topic:text key:bytea id", selectRows+"WHERE topic = @topic AND id = @id AND key = @key")
	// Each row is looked up by itself. Given a list of ids, a planner that takes the
	// table for small would read the whole topic, deleted rows and all.
	deleteRows = store.NewStatement("topic:text ids:text latest", `DELETE FROM inorder_outbox WHERE at <= @latest AND
		/*pg: ctid = ANY (ARRAY(SELECT (SELECT ctid FROM inorder_outbox WHERE topic = @topic AND id = wanted)
			FROM unnest(string_to_array(@ids, ',')::bigint[]) AS wanted)) */
		/*sqlite: topic = @topic AND id IN (SELECT value FROM json_each('[' || @ids || ']')) */
		/*mysql instead: DELETE t FROM json_table(convert('[' || @ids || ']' USING utf8mb4), '$[*]' COLUMNS (id BIGINT PATH '$')) AS wanted
			STRAIGHT_JOIN inorder_outbox AS t FORCE INDEX (PRIMARY) WHERE t.id = wanted.id AND t.topic = @topic AND t.at <= @latest */`)
)

// Oldest returns the first records of a topic that s holds within ids: at most n,
// of which only the last goes beyond bytes. It also returns how often a stuck
// key of the topic had been freed by then.
func Oldest(ctx context.Context, c store.Conn, s Snapshot, topic string, ids Span, n, bytes int) (rows []Row, freed int64, err error) {
	page := readOldest.Set(1).Text(topic, s.text).Int(ids.First, ids.Last, int64(n), int64(bytes))
	var server int64
	rows = make([]Row, 0, max(0, min(int64(n), ids.Last-ids.First+1)))
	page.Each = scanInto(&rows)
	if err := c.Run(ctx, page, freedInto(topic, &server, &freed)); err != nil {
		return nil, 0, err
	}
	return rows, freed, s.check(server)
}

// Freed returns how often a stuck key of the topic has been freed.
func Freed(ctx context.Context, c store.Conn, topic string) (times int64, err error) {
	err = c.Run(ctx, freedInto(topic, new(int64), &times))
	return times, err
}

func freedInto(topic string, server, times *int64) *store.Set {
	set := readFreed.Set(1).Text(topic)
	set.Each = func(r store.Row) error { return r.Scan(server, times) }
	return set
}

// ByID returns one record of a key, or none if it is gone.
func ByID(ctx context.Context, c store.Conn, topic string, key []byte, id int64) (rows []Row, err error) {
	set := readOne.Set(1).Text(topic).Bytes(key).Int(id)
	set.Each = scanInto(&rows)
	err = c.Run(ctx, set)
	return rows, err
}

// All returns a topic's records, in order.
func All(ctx context.Context, c store.Conn, topic string) (rows []Row, err error) {
	err = c.Query(ctx, selectRows+"WHERE topic = $1 ORDER BY id", []any{topic}, scanInto(&rows))
	return rows, err
}

func scanInto(rows *[]Row) func(store.Row) error {
	return func(r store.Row) error {
		var row Row
		var at int64
		var topic string
		var key, id, headers []byte
		m := &row.Message
		if err := r.Scan(&row.ID, (*int64)(&row.Seq), &at, &topic, &key, &m.Type, &id, &headers, &m.Payload, &row.Stuck); err != nil {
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

// Receipt is what it takes to delete a row.
type Receipt struct{ id, at int64 }

// Receipts returns those of the rows.
func Receipts(rows []Row) []Receipt {
	receipts := make([]Receipt, len(rows))
	for i := range rows {
		receipts[i] = Receipt{rows[i].ID, rows[i].Record.Time.UnixMicro()}
	}
	return receipts
}

// Delete removes published records of a topic.
func Delete(ctx context.Context, c store.Conn, topic string, published []Receipt) error {
	if len(published) == 0 {
		return nil
	}
	var ids []byte
	var latest int64
	for _, r := range published {
		ids, latest = strconv.AppendInt(append(ids, ','), r.id, 10), max(latest, r.at)
	}
	return c.Run(ctx, deleteRows.Set(1).Text(topic, string(ids[1:])).Int(latest))
}
