package pgstore

import (
	"sync"
	"time"
)

// watchdog notices work that outlasts patience. It has one timer for all of it: a
// timer for each commit would wake a thread each time, which a lone entity feels.
type watchdog struct {
	mu sync.Mutex
	// began has the work that is under way, by what to call for it.
	began map[*func()]time.Time
	armed bool
}

// watch runs late in a goroutine of its own, unless done is called in time.
func (w *watchdog) watch(late func()) (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began == nil {
		w.began = map[*func()]time.Time{}
	}
	if w.began[&late] = time.Now(); !w.armed {
		w.armed = true
		time.AfterFunc(patience, w.look)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.began, &late)
	}
}

func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := patience
	for late, began := range w.began {
		if left := patience - time.Since(began); left > 0 {
			next = min(next, left)
		} else {
			delete(w.began, late)
			go (*late)()
		}
	}
	if w.armed = len(w.began) > 0; w.armed {
		time.AfterFunc(next, w.look)
	}
}
