package outgoing

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/store"
)

// ErrOtherServer means that the database has restarted or failed over since a
// [Snapshot] was taken, which therefore says nothing.
var ErrOtherServer = errors.New("the database has restarted or failed over")

// Snapshot stands for the transactions that one server had committed at a moment.
type Snapshot struct {
	// Server differs between servers, and between runs of one.
	Server int64
	text   string
}

// Span is a range of ids, with both ends.
type Span struct{ First, Last int64 }

// Commits says where the records are that were committed up to a snapshot.
type Commits struct {
	Snapshot
	Topics map[string]Span
}

const (
	server = ` /*pg: (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint */ /*sqlite: 0 */ /*mysql: server_run() */ `
	// selectCommits gives a row even if the query that follows it does not.
	selectCommits = "SELECT" + server + `, /*pg: pg_current_snapshot()::text */
		/*sqlite: CAST(coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'inorder_outbox'), 0) AS text) */
		/*mysql: coalesce((SELECT latest FROM inorder_outbox_xids), 0) */,
		coalesce(topic, ''), coalesce(low, 0), coalesce(high, 0) FROM (SELECT 1) AS one LEFT JOIN `
)

var (
	// A dump or logical replication brings rows with another server's transaction
	// ids. They show by being readable although that id has not committed here.
	adoptForeign = `UPDATE inorder_outbox SET xid = '0'
		WHERE xid >= pg_snapshot_xmin(pg_current_snapshot()) AND NOT pg_visible_in_snapshot(xid, pg_current_snapshot())`
	// This hops from topic to topic in the index, whatever its size.
	readAll = store.NewStatement("after:text", selectCommits+`(WITH RECURSIVE hops(topic) AS (
			SELECT min(topic) FROM inorder_outbox WHERE topic > @after
			UNION ALL
			SELECT (SELECT min(topic) FROM inorder_outbox WHERE topic > hops.topic) FROM hops WHERE topic IS NOT NULL
		) SELECT topic, 0 AS low, (SELECT max(id) FROM inorder_outbox WHERE topic = hops.topic) AS high FROM hops) AS found ON true
		/*mysql instead: `+store.MySQL.Render(selectCommits)+`(SELECT topic, 0 AS low, max(id) AS high FROM inorder_outbox GROUP BY topic) AS found ON true */`)
	// New rows are those of the transactions that have begun since the snapshot, and
	// of those that were open then and have ended.
	readSince = store.NewStatement("snapshot:text", selectCommits+`(SELECT topic, min(id) AS low, max(id) AS high FROM (
			/*pg: SELECT topic, id FROM inorder_outbox
			WHERE xid >= pg_snapshot_xmax(@snapshot::pg_snapshot) AND xid < pg_snapshot_xmax(pg_current_snapshot())
			UNION ALL
			SELECT topic, id FROM inorder_outbox WHERE xid = ANY (ARRAY(
				SELECT x FROM pg_snapshot_xip(@snapshot::pg_snapshot) AS x WHERE pg_visible_in_snapshot(x, pg_current_snapshot())))
			OFFSET 0 */
			/*sqlite: SELECT topic, id FROM inorder_outbox NOT INDEXED WHERE id > CAST(@snapshot AS integer) */
			/*mysql: SELECT topic, id FROM inorder_outbox FORCE INDEX (inorder_outbox_xid) WHERE xid > CAST(@snapshot AS integer) */
		) AS fresh GROUP BY topic) AS found ON true`)
)

// AllCommits finds every record. It reads past the deleted rows that the
// database has not yet removed.
func AllCommits(ctx context.Context, d store.Driver) (Commits, error) {
	if d.Dialect() == store.Postgres {
		if _, err := d.Exec(ctx, adoptForeign); err != nil {
			return Commits{}, err
		}
	}
	return readCommits(ctx, d, readAll.Set(1).Text(""))
}

// CommitsSince finds the records committed since s, and reads no other rows.
func CommitsSince(ctx context.Context, d store.Driver, s Snapshot) (Commits, error) {
	found, err := readCommits(ctx, d, readSince.Set(1).Text(s.text))
	if err == nil {
		err = s.check(found.Server)
	}
	return found, err
}

func readCommits(ctx context.Context, d store.Driver, set *store.Set) (Commits, error) {
	if d.Dialect() == store.MySQL {
		if err := admit(ctx, d); err != nil {
			return Commits{}, err
		}
	}
	found := Commits{Topics: map[string]Span{}}
	set.Each = func(r store.Row) error {
		var topic string
		var ids Span
		err := r.Scan(&found.Server, &found.text, &topic, &ids.First, &ids.Last)
		if topic != "" {
			found.Topics[topic] = ids
		}
		return err
	}
	err := d.Run(ctx, set)
	return found, err
}

func (s Snapshot) check(server int64) error {
	if server != s.Server {
		return ErrOtherServer
	}
	return nil
}
