package outbox

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// now is the database's clock, so that relays need not agree on the time.
const now = ` /*pg: (extract(epoch FROM statement_timestamp()) * 1e6)::bigint */
	/*sqlite: CAST(unixepoch('subsec') * 1e6 AS integer) */ `

var (
	// A stuck key may have nothing left but its shelf.
	readTopics = store.NewStatement("owner", "SELECT topic FROM ("+topicsIn("inorder_outbox")+" UNION "+topicsIn("inorder_outbox_stuck")+`) AS p
		WHERE NOT EXISTS (SELECT 1 FROM inorder_outbox_leases AS l WHERE l.topic = p.topic AND owner <> @owner AND until >`+now+")")
	takeLease = store.NewStatement("topic:text owner micros", `INSERT INTO inorder_outbox_leases AS l
		VALUES (@topic, @owner,`+now+`+ @micros)
		ON CONFLICT (topic) DO UPDATE SET owner = excluded.owner, until = excluded.until
		WHERE l.owner = excluded.owner OR l.until <=`+now+"RETURNING 1")
	dropLeases = store.NewStatement("topic:text owner",
		"DELETE FROM inorder_outbox_leases WHERE owner = @owner AND @topic IN (topic, '')")
)

// topicsIn hops from topic to topic in a table's index, whatever its size, and
// stops at the shelves.
func topicsIn(table string) string {
	return `SELECT topic FROM (WITH RECURSIVE hops(topic) AS (
			SELECT min(topic) FROM ` + table + `
			UNION ALL
			SELECT (SELECT min(topic) FROM ` + table + ` WHERE topic > hops.topic) FROM hops WHERE topic < ` + shelfMark + `
		) SELECT topic FROM hops WHERE topic < ` + shelfMark + `) AS found`
}

// pendingTopics returns the topics that have messages and no other relay.
func (s *shift) pendingTopics(ctx context.Context) (names []string, err error) {
	set := readTopics.Set(1).Int(s.owner)
	set.Each = func(r store.Row) error {
		names = append(names, "")
		return r.Scan(&names[len(names)-1])
	}
	err = s.store.Run(ctx, set)
	return names, err
}

// lease reports whether the topic is this relay's. It is renewed only between
// batches, so that a relay that gets nowhere loses it.
func (t *topic) lease(ctx context.Context) (mine bool, err error) {
	asked := time.Now()
	if asked.Sub(t.leased) < t.cfg.Lease/4 {
		return true, nil
	}
	taken, err := countRows(ctx, t.store, takeLease.Set(1).Text(t.name).Int(t.owner, t.cfg.Lease.Microseconds()))
	if err != nil || taken == 0 {
		return false, err
	}
	t.leased = asked
	return true, nil
}

// release gives up one topic, or with "" all.
func (s *shift) release(ctx context.Context, topic string) {
	_ = s.store.Run(ctx, dropLeases.Set(1).Text(topic).Int(s.owner)) // else the leases expire
}
