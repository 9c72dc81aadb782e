package pipeline

import (
	"context"
	"errors"
	"sync"
)

// errExited is the failure of code that called runtime.Goexit, as t.Fatal does.
var errExited = errors.New("its goroutine exited")

// workers runs calls on as few goroutines as it takes for none to wait. A worker
// that takes a call and sees more wakes one other, and no second until that one
// has run. So quick calls share a goroutine, and each that blocks has its own.
type workers struct {
	*shared

	mu      sync.Mutex
	todo    queue[*tracked]
	ended   []*tracked
	idle    []chan struct{}
	waking  bool
	stopped bool
}

func (w *workers) give(calls []*tracked) {
	if len(calls) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range calls {
		w.todo.push(t)
	}
	w.wake()
}

// collect returns the calls that have ended, and takes spare in exchange.
func (w *workers) collect(spare []*tracked) []*tracked {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended := w.ended
	w.ended = spare
	return ended
}

// dismiss ends the workers as they finish, and drops the calls not yet begun.
func (w *workers) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	for _, worker := range w.idle {
		notify(worker)
	}
}

func (w *workers) wake() {
	if w.waking || w.stopped || w.todo.len() == 0 {
		return
	}
	w.waking = true
	if n := len(w.idle) - 1; n >= 0 {
		notify(w.idle[n])
		w.idle = w.idle[:n]
	} else {
		w.goroutines.start(w.serve)
	}
}

func (w *workers) serve() {
	var t *tracked
	defer func() {
		if t != nil {
			w.mu.Lock()
			t.call.result.Err = errExited
			w.finish(t)
		}
		w.mu.Unlock()
	}()
	alarm := make(chan struct{}, 1)
	w.mu.Lock()
	for w.waking = false; !w.stopped; {
		if w.todo.len() == 0 {
			w.idle = append(w.idle, alarm)
			w.mu.Unlock()
			w.rt.Wait(context.Background(), alarm, 0)
			w.mu.Lock()
			w.waking = false
			continue
		}
		t = w.todo.pop()
		w.wake()
		w.mu.Unlock()
		w.runCall(t)
		w.mu.Lock()
		w.finish(t)
		t = nil
	}
}

func (w *workers) finish(t *tracked) {
	if w.ended = append(w.ended, t); len(w.ended) == 1 {
		notify(w.mail.signal)
	}
}
