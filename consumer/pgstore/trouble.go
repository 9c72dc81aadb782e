package pgstore

import (
	"sync/atomic"
	"time"
)

const (
	// troubleLasts is how long a precaution is kept after the trouble that called for it.
	troubleLasts = 2 * time.Second
	// calmEvents is how many events must pass before batches stop being careful.
	calmEvents   = 500
	failingScale = 1 << 20
)

// recentTrouble is what recent batches have taught the next ones. It affects only speed.
type recentTrouble struct {
	// contended: entities were outdated or locked, so claim them first.
	contended expiringFlag
	// sharing: batches waited for each other's rows, so run their ops one batch at a time.
	sharing expiringFlag
	// deferred: a COMMIT failed, so check deferred constraints event by event.
	deferred expiringFlag
	// careful counts down the events to run in savepoints since one failed.
	careful atomic.Int64
	// failing is the recent share of those that failed, out of failingScale.
	failing atomic.Int64
	// evicted: frozen sessions were looked for a moment ago.
	evicted expiringFlag
}

// ran takes in a careful transaction, which may have checked deferred constraints.
func (r *recentTrouble) ran(events, failed int, checked bool) {
	r.failing.Store((r.failing.Load()*calmEvents + int64(failed)*failingScale) / int64(calmEvents+events))
	if failed == 0 {
		r.careful.Add(int64(-events))
		return
	}
	if r.careful.Store(calmEvents); checked {
		r.deferred.set()
	}
}

// expiringFlag stays set for troubleLasts.
type expiringFlag struct{ until atomic.Int64 }

func (f *expiringFlag) set() { f.until.Store(time.Now().Add(troubleLasts).UnixNano()) }

func (f *expiringFlag) isSet() bool { return time.Now().UnixNano() < f.until.Load() }
