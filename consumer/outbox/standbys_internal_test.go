package outbox

import (
	"log/slog"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/outgoing"
)

func TestSeveralStandbys(t *testing.T) {
	type standbys = []outgoing.Standby
	at := func(position int64) outgoing.Standby { return outgoing.Standby{PID: 1, Position: position} }
	slot, hidden := outgoing.Standby{Position: 300}, outgoing.Standby{PID: 9, Hidden: true}
	q := standbyQueue{limit: 30 * time.Second, log: slog.New(slog.DiscardHandler)}
	began, stored := time.Now(), 0
	for _, step := range []struct {
		what           string
		second         time.Duration
		commit         bool
		primary        int64
		standbys       standbys
		ready, awaited int
	}{
		{"two have caught up, and a third has far to go", 0, false, 100, standbys{at(100), at(100), at(5)}, 0, 2},
		{"one of the two has the commit", 1, true, 200, standbys{at(200), at(100), at(6)}, 0, 2},
		{"both have it, but not the next", 2, true, 300, standbys{at(250), at(200), at(7)}, 1, 2},
		{"one disconnects", 3, false, 300, standbys{at(300), at(8)}, 0, 2},
		{"just before the limit", 31, false, 300, standbys{at(300), at(9)}, 0, 2},
		{"it is given up", 32, false, 300, standbys{at(300), at(10)}, 1, 1},
		{"a slot that nothing uses does not take its place", 33, false, 300, standbys{at(300), slot}, 0, 1},
		{"nor does one that connects for a moment", 34, true, 400, standbys{at(400), hidden}, 1, 1},
		{"one that stays does", 35, true, 500, standbys{at(500), hidden}, 0, 2},
		{"and is taken to have a commit after ten seconds", 45, false, 500, standbys{at(500), hidden}, 1, 2},
	} {
		now := began.Add(step.second * time.Second)
		if step.commit {
			q.waiting = append(q.waiting, waitingCommits{since: now})
		}
		ready, awaited := q.advance(outgoing.Replication{Standbys: step.standbys, Awaited: stored, Position: step.primary}, now)
		if stored = awaited; len(ready) != step.ready || awaited != step.awaited {
			t.Fatalf("%s: %d are ready and %d awaited, want %d and %d", step.what, len(ready), awaited, step.ready, step.awaited)
		}
	}
}
