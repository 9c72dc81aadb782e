package pgstore

import (
	"sync/atomic"
	"time"
)

const (
	// moodLasts is how long a precaution is kept after the trouble that called for it.
	moodLasts = 2 * time.Second
	// calmEvents is how many events must pass before batches stop being careful.
	calmEvents   = 500
	failingScale = 1 << 20
)

// mood is what recent batches have taught the next ones. It affects only speed.
type mood struct {
	// contended: entities were outdated or locked, so claim them first.
	contended spell
	// sharing: batches waited for each other's rows, so take turns.
	sharing spell
	// deferred: a COMMIT failed, so check deferred constraints event by event.
	deferred spell
	// careful counts down the events to run in savepoints since one failed.
	careful atomic.Int64
	// failing is the recent share of those that failed, out of failingScale.
	failing atomic.Int64
	// evicted: frozen sessions were looked for a moment ago.
	evicted spell
}

// ran takes in a careful transaction, which may have checked deferred constraints.
func (m *mood) ran(events, failed int, checked bool) {
	m.failing.Store((m.failing.Load()*calmEvents + int64(failed)*failingScale) / int64(calmEvents+events))
	if failed == 0 {
		m.careful.Add(int64(-events))
		return
	}
	if m.careful.Store(calmEvents); checked {
		m.deferred.cast()
	}
}

// spell is a condition that wears off.
type spell struct{ until atomic.Int64 }

func (s *spell) cast() { s.until.Store(time.Now().Add(moodLasts).UnixNano()) }

func (s *spell) holds() bool { return time.Now().UnixNano() < s.until.Load() }
