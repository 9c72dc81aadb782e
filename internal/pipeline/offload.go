package pipeline

import (
	"context"
	"time"
)

// runner is a goroutine for the loop's blocking work. It is kept for the next, because
// growing a new one's stack is much of what a small commit costs.
type runner struct {
	signal chan struct{}
	limit  time.Duration
	work   func(context.Context) (then func())
}

// offload runs blocking work away from the loop, then its result on the loop.
func (l *loop) offload(limit time.Duration, work func(context.Context) (then func())) {
	var r *runner
	if n := len(l.runners) - 1; n >= 0 {
		r, l.runners = l.runners[n], l.runners[:n]
	} else {
		r = &runner{signal: make(chan struct{}, 1)}
		l.goroutines.start(func() { l.serve(r) })
	}
	r.limit, r.work = limit, work
	notify(r.signal)
}

func (l *loop) serve(r *runner) {
	for l.rt.Wait(l.work, r.signal, 0) {
		ctx, cancel := context.WithTimeout(l.work, r.limit)
		then := r.work(ctx)
		cancel()
		l.post(func() {
			r.work, l.runners = nil, append(l.runners, r)
			then()
		})
	}
}
