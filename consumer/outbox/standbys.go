package outbox

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
)

const (
	// idleCheck is how often an idle relay looks at the standbys, so that it knows
	// of one before it disconnects.
	idleCheck = time.Second
	// assumedLag stands in for the progress of a standby that is hidden.
	assumedLag = 10 * time.Second
	// warnAfter is how long messages wait before the log says so.
	warnAfter = 5 * time.Second
	// goalAge is how far behind a standby may be and still count as caught up.
	goalAge = 15 * time.Second
)

// standbyQueue holds commits back until the standbys have them.
//
// Standbys are counted, not named: most bear the same name, and one without a
// slot leaves no trace when it disconnects. The count rises as they catch up,
// and falls only when a commit has waited for the limit.
type standbyQueue struct {
	limit time.Duration
	log   *slog.Logger

	waiting []waitingCommits
	// A standby has caught up once it reaches goal, a recent position of the primary.
	goal              int64
	goalSet, checked  time.Time
	previous          []outgoing.Standby
	warned, explained time.Time
}

type waitingCommits struct {
	outgoing.Commits
	since    time.Time
	position int64 // that covers them; zero until it is known
}

// exchange takes the latest commits, and returns those that may be published.
func (q *standbyQueue) exchange(ctx context.Context, c store.Conn, found outgoing.Commits) ([]outgoing.Commits, error) {
	if len(q.waiting) > 0 && q.waiting[0].Server != found.Server {
		q.waiting = nil
	}
	if len(found.Topics) > 0 {
		q.waiting = append(q.waiting, waitingCommits{Commits: found, since: time.Now()})
	}
	if len(q.waiting) == 0 && time.Since(q.checked) < idleCheck {
		return nil, nil
	}
	r, err := outgoing.ReadReplication(ctx, c, found.Snapshot)
	if err != nil {
		return nil, fmt.Errorf("look at the standbys: %w", err)
	}
	ready, awaited := q.advance(r, time.Now())
	return ready, r.Await(ctx, c, awaited)
}

// advance returns the commits whose wait is over, and how many standbys are
// awaited from now on.
func (q *standbyQueue) advance(r outgoing.Replication, now time.Time) (ready []outgoing.Commits, awaited int) {
	if awaited = max(r.Awaited, q.caughtUp(r, now)); awaited > r.Awaited {
		q.log.Info("a standby has caught up; messages wait for it from now on", "standbys", awaited)
	}
	for i := len(q.waiting) - 1; i >= 0 && q.waiting[i].position == 0; i-- {
		q.waiting[i].position = r.Position
	}
	for ; len(q.waiting) > 0; q.waiting = q.waiting[1:] {
		first := q.waiting[0]
		waited := now.Sub(first.since)
		lacking := q.lacking(r.Standbys, first.position, waited)
		if have := len(r.Standbys) - len(lacking); have < awaited {
			details := []any{"awaited", awaited, "have_them", have, "behind", names(lacking), "waited", waited.Round(time.Second)}
			if waited < q.limit {
				q.explain(lacking, waited, now, details)
				break
			}
			q.log.Error("a standby is behind or gone; publishing without it. Until it has caught up, "+
				"a failover to it can give numbers out twice", details...)
			awaited, q.goal, q.goalSet = have, r.Position, now
		}
		ready = append(ready, first.Commits)
	}
	q.checked, q.previous = now, r.Standbys
	return ready, awaited
}

// caughtUp counts the connected standbys that are worth waiting for.
func (q *standbyQueue) caughtUp(r outgoing.Replication, now time.Time) (n int) {
	if q.goal == 0 || q.goal > r.Position || now.Sub(q.goalSet) > min(goalAge, q.limit/2) {
		q.goal, q.goalSet = r.Position, now
	}
	for _, s := range r.Standbys {
		if s.PID != 0 && s.Position >= q.goal || q.hiddenAndSteady(s) {
			n++
		}
	}
	return n
}

// hiddenAndSteady leaves out a session that is only opening or closing, such as
// that of a standby which can no longer follow.
func (q *standbyQueue) hiddenAndSteady(s outgoing.Standby) bool {
	return s.Hidden && slices.Contains(q.previous, s)
}

// lacking returns the standbys that do not have a commit.
func (q *standbyQueue) lacking(all []outgoing.Standby, position int64, waited time.Duration) []outgoing.Standby {
	return slices.DeleteFunc(slices.Clone(all), func(s outgoing.Standby) bool {
		return s.Position >= position || s.Hidden && waited >= min(assumedLag, q.limit)
	})
}

// explain says why messages wait, without filling the log.
func (q *standbyQueue) explain(lacking []outgoing.Standby, waited time.Duration, now time.Time, details []any) {
	switch {
	case slices.ContainsFunc(lacking, q.hiddenAndSteady):
		if now.Sub(q.explained) > time.Hour {
			q.explained = now
			q.log.Warn("this role cannot see what a standby has, so every message is delayed instead; "+
				"GRANT pg_read_all_stats to the role, or give the standby a replication slot", "delay", min(assumedLag, q.limit))
		}
	case waited >= warnAfter && now.Sub(q.warned) > time.Minute:
		q.warned = now
		q.log.Warn("messages wait for a standby that is behind or disconnected", append(details, "limit", q.limit)...)
	}
}

func names(standbys []outgoing.Standby) (list []string) {
	for _, s := range standbys {
		list = append(list, s.Name)
	}
	return list
}
