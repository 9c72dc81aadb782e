package outbox

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

const (
	// now is the database's clock, so that relays need not agree on the time.
	now = ` /*pg: (extract(epoch FROM statement_timestamp()) * 1e6)::bigint */
		/*sqlite: CAST(unixepoch('subsec') * 1e6 AS integer) */
		/*mysql: timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6)) */ `
	// patientLeases is for how many leases a relay keeps a topic while the broker
	// does not answer. A quota can take that long, and a takeover would add copies.
	patientLeases = 12
)

var (
	readRival = store.NewStatement("topic:text owner",
		"SELECT 1 FROM inorder_outbox_leases WHERE topic = @topic AND owner <> @owner AND expires >"+now)
	takeLease = store.NewStatement("topic:text owner micros", `INSERT INTO inorder_outbox_leases AS l
		VALUES (@topic, @owner,`+now+`+ @micros)
		ON CONFLICT (topic) DO UPDATE SET owner = excluded.owner, expires = excluded.expires
		WHERE l.owner = excluded.owner OR l.expires <=`+now)
	readOwn    = store.NewStatement("topic:text owner", "SELECT 1 FROM inorder_outbox_leases WHERE topic = @topic AND owner = @owner")
	dropLeases = store.NewStatement("topic:text owner",
		"DELETE FROM inorder_outbox_leases WHERE owner = @owner AND @topic IN (topic, '')")
)

// lease reports whether the topic is this relay's, taking or renewing it if due.
func (t *topic) lease(ctx context.Context) (mine bool, err error) {
	asked := time.Now()
	if asked.Sub(t.leased) < t.cfg.Lease/4 {
		return true, nil
	}
	if asked.Sub(t.leased) > t.cfg.Lease { // a read spares waiting relays a write
		if taken, err := t.hasRow(ctx, readRival.Set(1).Text(t.name).Int(t.owner)); taken || err != nil {
			return false, err
		}
	}
	take := takeLease.Set(1).Text(t.name).Int(t.owner, t.cfg.Lease.Microseconds())
	if mine, err := t.hasRow(ctx, take, readOwn.Set(1).Text(t.name).Int(t.owner)); !mine || err != nil {
		return false, err
	}
	t.leased = asked
	return true, nil
}

// leaseCheck is how long a topic that has work goes without a look at its lease.
func (s *session) leaseCheck() time.Duration {
	return max(s.cfg.Poll, min(s.cfg.Lease/8, 250*time.Millisecond))
}

// handOver gives the topic up after a failure, since another relay may fare better.
func (t *topic) handOver(ctx context.Context) {
	if t.sending == 0 {
		t.release(ctx, t.name)
		t.leased = time.Time{}
	}
}

// release gives up one topic, or with "" all.
func (s *session) release(ctx context.Context, topic string) {
	_ = s.store.Run(ctx, dropLeases.Set(1).Text(topic).Int(s.owner)) // else the leases expire
}

// hasRow runs the sets, and reports whether the last returned anything.
func (s *session) hasRow(ctx context.Context, sets ...*store.Set) (found bool, err error) {
	sets[len(sets)-1].Each = func(store.Row) error {
		found = true
		return nil
	}
	err = s.store.Run(ctx, sets...)
	return found, err
}
