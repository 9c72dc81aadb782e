package outgoing

import (
	"context"

	"github.com/inorder/inorder/internal/store"
)

// Standby is a server that could take the primary's place.
type Standby struct {
	Name string
	// PID is its session's, or zero if only its replication slot is left.
	PID int64
	// Position is how much of the log it has stored, unless that is Hidden from
	// this role.
	Position int64
	Hidden   bool
}

// Replication is what a PostgreSQL primary knows of its standbys.
type Replication struct {
	Standbys []Standby
	// Awaited is how many of them must have a record, connected or not.
	Awaited int
	// Position is the end of the primary's stored log. It is zero if there is no
	// standby and none is awaited.
	Position int64

	timeline, storedTimeline string
	stored                   int
}

// Any role may read slots, and see which sessions replicate. Where a session has
// got to takes pg_read_all_stats. Logical subscribers, backups and programs that
// archive the log are left out, as none of them can be promoted.
const readStandbys = "SELECT" + server + `, coalesce(timeline, ''), coalesce(awaited, 0),
		name IS NOT NULL, coalesce(name, ''), coalesce(pid, 0), coalesce((lsn - '0/0')::bigint, 0), coalesce(hidden, false)
	FROM (SELECT 1) AS one LEFT JOIN inorder_outbox_standbys ON true LEFT JOIN (
		SELECT coalesce(s.slot_name::text, r.application_name) AS name, r.pid, coalesce(r.flush_lsn, s.restart_lsn) AS lsn,
			r.state IS NULL AND s.slot_name IS NULL AS hidden
		FROM pg_stat_replication AS r FULL JOIN pg_replication_slots AS s ON s.active_pid = r.pid
		WHERE s.slot_type IS DISTINCT FROM 'logical' AND CASE WHEN r.pid IS NULL THEN s.restart_lsn IS NOT NULL ELSE
			coalesce(r.state, '') NOT IN ('startup', 'backup') AND (r.flush_lsn IS NULL OR r.replay_lsn IS NOT NULL)
			AND r.application_name NOT IN ('pg_basebackup', 'pg_receivewal', 'barman_receive_wal', 'barman_streaming_backup')
			AND (SELECT datid FROM pg_stat_get_activity(r.pid)) IS NULL END
	) AS found ON true`

// readPosition is apart, since services that replicate in their storage may lack
// these functions. They list no standby either.
const readPosition = "SELECT" + server + `, (lsn - '0/0')::bigint, left(pg_walfile_name(lsn), 8) FROM pg_current_wal_flush_lsn() AS lsn`

// ReadReplication describes the server of s. Its Position covers all of s.
func ReadReplication(ctx context.Context, c store.Conn, s Snapshot) (r Replication, err error) {
	var server int64
	err = c.Query(ctx, readStandbys, nil, func(row store.Row) error {
		var standby Standby
		var listed bool
		err := row.Scan(&server, &r.storedTimeline, &r.stored, &listed, &standby.Name, &standby.PID, &standby.Position, &standby.Hidden)
		if err != nil {
			return err
		} else if listed {
			r.Standbys = append(r.Standbys, standby)
		}
		return s.check(server)
	})
	if err != nil || len(r.Standbys) == 0 && r.stored == 0 {
		return r, err
	}
	if _, err := store.QueryRow(ctx, c, readPosition, nil, &server, &r.Position, &r.timeline); err != nil {
		return r, err
	}
	switch r.storedTimeline {
	case r.timeline:
		r.Awaited = r.stored
	case "":
		r.Awaited = len(r.Standbys)
	default: // one of them has been promoted, and is this server
		r.Awaited = max(r.stored-1, 0)
	}
	return r, s.check(server)
}

// Await stores how many standbys must have a record from now on.
func (r Replication) Await(ctx context.Context, c store.Conn, n int) error {
	if r.Position == 0 || n == r.stored && r.timeline == r.storedTimeline {
		return nil
	}
	_, err := c.Exec(ctx, `INSERT INTO inorder_outbox_standbys VALUES (1, $1, $2)
		ON CONFLICT (id) DO UPDATE SET timeline = excluded.timeline, awaited = excluded.awaited`, r.timeline, n)
	return err
}
