package simulation

import (
	"context"
	"time"
)

// publishTurns gives a new door n events that all have handlers, and succeed.
func (w *world) publishTurns(n int) *door {
	d := w.addDoor()
	for i := range n {
		w.broker.append(d.home, w.addEvent(d, number{seq: int64(i + 1)}, []string{"open", "close"}[i%2], succeeds), false)
	}
	return d
}

// deploy replaces the processes one by one while slow handlers run, some for longer
// than a lease. Each may finish its calls, so none need run twice.
func (w *world) deploy() {
	const doors, turns = 6, 3
	w.spawn(newRelease)
	w.spawn(newRelease)
	for range doors {
		w.publishTurns(turns)
		w.sleep(10 * w.lag())
		if w.spawn(newRelease); w.oneIn(2) {
			w.sleep(10 * w.lag())
		}
		w.alive()[0].stop()
	}
	w.complete()
	if w.saw("a deploy"); w.runs != doors*turns {
		w.fail("repeats: %d handlers ran for %d events", w.runs, doors*turns)
	}
}

// crowd keeps a slow store busy with some keys. An event of another must not wait
// for their backlog, but only for a few turns of each.
func (w *world) crowd() {
	const busy, turns, patience = 36, 7, 3
	w.spawn(newRelease)
	for range busy {
		w.publishTurns(turns)
	}
	committed := func() (n int) {
		for _, l := range w.ledgers {
			n += len(l.history)
		}
		return n
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	w.await(ctx, 10*time.Millisecond, func() bool { return committed() > busy })
	quiet, before := w.ledgers[w.publishTurns(1).key], committed()
	w.await(ctx, 10*time.Millisecond, func() bool { return len(quiet.history) > 0 })
	if w.saw("a crowd"); committed()-before > patience*busy {
		w.fail("starved: a quiet key waited for %d events of %d busy ones", committed()-before, busy)
	}
	w.complete()
}
