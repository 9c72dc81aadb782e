package consumer

import (
	"errors"
	"sync"
)

// crew runs calls on as few goroutines as it takes for none to wait. A worker
// that takes a call and sees more wakes one other, and no second until that one
// has run. So quick calls share a goroutine, and each that blocks has its own.
type crew struct {
	start func(func())
	run   func(*call)
	// signal tells the loop that there is something to collect.
	signal chan struct{}

	mu      sync.Mutex
	todo    queue[*call]
	ended   []*call
	idle    []chan struct{}
	waking  bool
	stopped bool
}

func (w *crew) give(calls []*call) {
	if len(calls) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range calls {
		w.todo.push(c)
	}
	w.wake()
}

// collect returns the calls that have ended, and takes spare in exchange.
func (w *crew) collect(spare []*call) []*call {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended := w.ended
	w.ended = spare
	return ended
}

// dismiss ends the workers as they finish, and drops the calls not yet begun.
func (w *crew) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	for _, worker := range w.idle {
		worker <- struct{}{}
	}
}

func (w *crew) wake() {
	if w.waking || w.stopped || w.todo.len() == 0 {
		return
	}
	w.waking = true
	if n := len(w.idle) - 1; n >= 0 {
		w.idle[n] <- struct{}{}
		w.idle = w.idle[:n]
	} else {
		w.start(w.work)
	}
}

func (w *crew) work() {
	var c *call
	defer func() {
		if c != nil { // the user's code called runtime.Goexit, as t.Fatal does
			w.mu.Lock()
			c.ops, c.err = nil, errors.New("its goroutine exited")
			w.finish(c)
		}
		w.mu.Unlock()
	}()
	alarm := make(chan struct{}, 1)
	w.mu.Lock()
	for w.waking = false; !w.stopped; {
		if w.todo.len() == 0 {
			w.idle = append(w.idle, alarm)
			w.mu.Unlock()
			<-alarm
			w.mu.Lock()
			w.waking = false
			continue
		}
		c = w.todo.pop()
		w.wake()
		w.mu.Unlock()
		w.run(c)
		w.mu.Lock()
		w.finish(c)
		c = nil
	}
}

func (w *crew) finish(c *call) {
	if w.ended = append(w.ended, c); len(w.ended) == 1 {
		notify(w.signal)
	}
}
