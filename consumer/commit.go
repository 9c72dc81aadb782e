package consumer

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock"
)

const (
	// commitTimeout outlasts the stores' own limits on a statement.
	commitTimeout = 45 * time.Second
	// An event's statements are tried again from memory for busyPatience, and
	// maxTries times, before that counts as a failure, which parks it.
	busyPatience = 2 * time.Second
	maxTries     = 5
	// weightUnit is the weight of a change with one event and no ops.
	weightUnit = 4
)

// writer groups whatever is ready into commits. It has no timer: batches grow by
// themselves while earlier ones are being written.
type writer struct {
	waiting, alone queue[*entity]
	weight         int // of waiting
	running, side  int
	started        time.Time
	pace           pace
}

func (w *writer) wellFed() bool { return w.weight > (w.pace.lanes+1)*int(w.pace.size) }

// weight estimates a change's share of a transaction's time.
func weight(e *entity) int {
	c := &e.view.change
	rows := len(c.History) + 2*(len(c.Park)+len(c.Rejections)) + len(c.Unpark)
	return weightUnit - 1 + max(1, rows) + 2*len(c.Ops) + int(e.view.bytes>>12)
}

func (p *pipeline) requestCommit(e *entity) {
	e.busy = true
	if w := &p.writer; e.trouble.alone {
		w.alone.push(e)
	} else {
		w.waiting.push(e)
		w.weight += weight(e)
	}
}

func (p *pipeline) startCommits() {
	w := &p.writer
	for w.waiting.len() > 0 {
		size := w.pace.next(w.weight, w.running, w.side, p.now.Sub(w.started))
		if size == 0 {
			break
		}
		batch, weight := w.waiting.take(size, weight)
		w.weight, w.running, w.started = w.weight-weight, w.running+1, p.now
		p.commit(batch, func(took, queued time.Duration, clean bool) {
			w.running--
			if clean {
				w.pace.learn(weight, took, queued, w.weight)
			}
		})
	}
	// Entities that held a batch up go one at a time, in lanes of their own.
	for w.alone.len() > 0 && w.side < max(1, w.pace.maxLanes/3) {
		w.side++
		p.commit([]*entity{w.alone.pop()}, func(_, _ time.Duration, _ bool) { w.side-- })
	}
}

func (p *pipeline) commit(batch []*entity, ended func(took, queued time.Duration, clean bool)) {
	changes := make([]*store.Change, len(batch))
	for i, e := range batch {
		changes[i] = &e.view.change
	}
	p.offload(commitTimeout, func(ctx context.Context) func() {
		began := time.Now()
		var queued time.Duration
		err := p.store.Commit(ctx, changes, func(t store.Times) {
			queued += t.Queued
			p.cfg.Observer.Held(RowLock, t.Held)
		})
		took := time.Since(began)
		p.cfg.Observer.Committed(len(changes), took)
		return func() {
			ended(took, queued, err == nil)
			p.storeAnswered(err)
			p.measureLocks(batch)
			for _, e := range batch {
				p.committed(e, began)
			}
		}
	})
}

// measureLocks counts a row that was skipped as contention, and the time from
// its first skip to its commit as the wait. Like the hold, that is per commit.
func (p *pipeline) measureLocks(batch []*entity) {
	o, contended, granted, waited := p.cfg.Observer, 0, false, time.Duration(0)
	for _, e := range batch {
		switch c := &e.view.change; {
		case c.Result == store.Busy:
			contended++
			if c.Err != nil {
				o.TimedOut(RowLock, lock.CauseWait)
			}
		case c.Result == store.Committed && !e.trouble.since.IsZero():
			granted, waited = true, max(waited, p.now.Sub(e.trouble.since))
		case c.Result == store.Committed:
			granted = true
		}
	}
	if o.Requested(RowLock, len(batch), contended); granted {
		o.Waited(RowLock, waited)
	}
}

// committed acts on one change's result. Whatever did not commit, or may not
// have, is loaded and decided again.
func (p *pipeline) committed(e *entity, began time.Time) {
	c, trouble := &e.view.change, &e.trouble
	if c.Result == store.Committed {
		p.settle(e)
		p.resume(e)
		return
	}
	switch c.Result {
	case store.Outdated:
		e.m.counters.fenced.Add(1)
		trouble.outdated = true
	case store.Busy:
		if trouble.since.IsZero() {
			trouble.since = began
		}
		if c.Err != nil && p.now.Sub(trouble.since) > busyPatience && (trouble.failures >= maxTries || p.now.Sub(began) > busyPatience) {
			p.refuse(e, c.Err)
			break
		}
		trouble.failures++
		trouble.alone = true
	case store.Failed, store.Missed:
		p.refuse(e, c.Err)
	default:
		// An event that keeps breaking the connection, though the store answers
		// every load in between, is first set apart and then parked.
		trouble.failures++
		if trouble.alone = trouble.failures > 1; c.Err != nil && trouble.failures >= maxTries {
			p.refuse(e, c.Err)
		}
	}
	if p.forget(e); trouble.failures > 1 {
		p.rest(e)
	} else {
		p.resume(e)
	}
}

// refuse makes the failure of what a call staged the failure of the call.
func (p *pipeline) refuse(e *entity, err error) {
	e.trouble = trouble{}
	if e.call.fail(err) {
		e.call.state = unstarted
	}
}
