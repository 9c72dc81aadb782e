package pgstore

import (
	"sync/atomic"

	"github.com/inorder/inorder/internal/store"
)

const (
	// calmEvents is how many events must pass before batches stop being careful.
	calmEvents   = 500
	failingScale = 1 << 20
)

// recentTrouble is what recent batches have taught the next ones. It affects only speed.
type recentTrouble struct {
	// contended: entities were outdated or locked, so claim them first.
	contended store.Precaution
	// sharing: batches waited for each other's rows, so run their ops one batch at a time.
	sharing store.Precaution
	// deferred: a COMMIT failed, so check deferred constraints event by event.
	deferred store.Precaution
	// careful counts down the events to run in savepoints since one failed.
	careful atomic.Int64
	// failing is the recent share of those that failed, out of failingScale.
	failing atomic.Int64
	// evicted: frozen sessions were looked for a moment ago.
	evicted store.Precaution
}

// ran takes in a careful transaction, which may have checked deferred constraints.
func (r *recentTrouble) ran(events, failed int, checked bool) {
	r.failing.Store((r.failing.Load()*calmEvents + int64(failed)*failingScale) / int64(calmEvents+events))
	if failed == 0 {
		r.careful.Add(int64(-events))
		return
	}
	if r.careful.Store(calmEvents); checked {
		r.deferred.Set()
	}
}
