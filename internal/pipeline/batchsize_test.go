package pipeline

import (
	"testing"
	"time"
)

// settle runs a batchSizer under a backlog against a model of a store, which gives the
// time per event when some commits run at once. It returns the mean number of
// lanes and the mean time of a commit, after the start.
func settle(fixed time.Duration, perEvent func(lanes int) time.Duration) (lanes int, took time.Duration) {
	const commits = 4000
	p := newBatchSizer(63)
	for i := range 2 * commits {
		weight := p.next(1<<30, 0, 0, 0)
		d := fixed + time.Duration(weight/weightUnit)*perEvent(p.lanes)
		if p.learn(weight, d, 0, 1<<30); i >= commits {
			lanes, took = lanes+p.lanes, took+d
		}
	}
	return lanes / commits, took / commits
}

func TestBatchSizerFollowsTheStore(t *testing.T) {
	twoCores := func(lanes int) time.Duration { return 10 * time.Microsecond * time.Duration(lanes) / 2 }
	sleeping := func(int) time.Duration { return time.Millisecond }
	for name, c := range map[string]struct {
		fixed              time.Duration
		perEvent           func(int) time.Duration
		minLanes, maxLanes int
		shortest, longest  time.Duration
	}{
		"busy processors": {300 * time.Microsecond, twoCores, 2, 3, 5 * time.Millisecond, 15 * time.Millisecond},
		"slow statements": {300 * time.Microsecond, sleeping, 50, 63, 5 * time.Millisecond, 25 * time.Millisecond},
		"a distant store": {30 * time.Millisecond, twoCores, 2, 16, 40 * time.Millisecond, 120 * time.Millisecond},
	} {
		lanes, took := settle(c.fixed, c.perEvent)
		if lanes < c.minLanes || lanes > c.maxLanes || took < c.shortest || took > c.longest {
			t.Errorf("%s: %d lanes, with commits of %v", name, lanes, took)
		}
	}
}
