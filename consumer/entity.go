package consumer

import (
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// entity is in memory only while it has work in flight. It has at most one load
// or commit under way, and at most one call.
type entity struct {
	m   *machine
	key string
	// queue holds the records that lack a durable outcome, in arrival order.
	queue []*event
	bytes int64
	view  *view
	call  *call

	// busy: it is in line for a load, a lookup or a commit, in one, or resting.
	busy bool
	// pending: stored events can be drained, or its timer was claimed.
	pending bool
	// claimed: its timer was claimed; woken: and that after the view was loaded.
	claimed, woken bool
	// backedUp: its queue is to be parked, to make room for others.
	backedUp bool
	// backlog: it has stored events.
	backlog bool
	// leased is when its lease was last extended, or zero if it has none.
	leased time.Time

	wants   wants
	trouble trouble
	// standing is the row to start from if the store has none.
	standing *store.Entity

	first [1]*event // backs queue
}

// trouble is what has gone wrong since an entity's last commit.
type trouble struct {
	// outdated: another process writes the entity too.
	outdated bool
	// alone: its next commit shares no transaction.
	alone    bool
	failures int
	since    time.Time
	restTill time.Time
}

func (p *pipeline) entity(m *machine, key string) *entity {
	e := m.entities[key]
	if e == nil {
		e = p.spareEntities.get()
		e.m, e.key, e.queue = m, key, e.first[:0]
		m.entities[key] = e
		p.active++
	}
	return e
}

func (e *entity) ref() store.Ref { return store.Ref{Machine: e.m.Name, Key: e.key} }

func (e *entity) enqueue(ev *event, now time.Time) {
	ev.arrived = now
	e.queue = append(e.queue, ev)
	e.bytes += ev.cost
}

// detach frees the buffers that the entity's lingering events point into. The
// loop has the events to itself unless they are being committed.
func (e *entity) detach() {
	if e.busy && e.view != nil {
		return
	}
	for _, ev := range e.queue {
		if ev.detach() && e.call.is(queued) && e.call.origin == ev {
			e.call.event.Record, e.call.event.Payload = ev.Record, ev.Payload
		}
	}
}

// spilling says that queued events are parked even though nothing but a handler
// is in their way.
func (e *entity) spilling() bool {
	return (e.backedUp || e.call.is(running) && e.call.slow) && len(e.queue) > 0 && !e.queue[0].leaving()
}

func (e *entity) hasWork() bool {
	if e.call.active() {
		return e.spilling()
	}
	return e.pending || len(e.queue) > 0
}

// step takes an entity as far as it can go without waiting.
func (p *pipeline) step(e *entity) {
	for !e.busy {
		p.dropAbandoned(e)
		switch {
		case !e.hasWork():
			p.pause(e)
			return
		case e.view == nil || e.woken && !e.call.active():
			p.forget(e)
			p.requestLoad(e)
			return
		}
		t := turn{p: p, e: e, m: e.m, view: e.view}
		if t.advance() == atCall && !e.spilling() {
			return // the turn stays open until the call ends
		}
		if t.seal() {
			p.requestCommit(e)
			return
		}
		p.settle(e)
	}
}

func (p *pipeline) stepAll() {
	for _, m := range p.machines {
		for _, e := range m.entities {
			p.step(e)
		}
	}
}

// pause lets go of an entity that has nothing to do, unless a call keeps it.
func (p *pipeline) pause(e *entity) {
	switch {
	case !e.call.active():
		p.forget(e)
		delete(e.m.entities, e.key)
		if p.active--; e.claimed {
			p.claimed.Add(-1)
		}
		p.spareEntities.put(e)
	case e.call.slow && len(e.queue) == 0:
		p.forget(e)
	}
}

// forget discards the view and whatever was decided in it. The queue is judged
// afresh after the next load.
func (p *pipeline) forget(e *entity) {
	if e.view == nil {
		return
	}
	for _, ev := range e.queue[:e.view.admitted] {
		ev.decided = false
	}
	p.resident -= e.view.resident
	p.spareViews.put(e.view)
	e.view = nil
}

// dropAbandoned leaves to the next owner the events of partitions that were
// given up, except those whose handler is about to be committed.
func (p *pipeline) dropAbandoned(e *entity) {
	oldest := slices.IndexFunc(e.queue, func(ev *event) bool { return ev.chunk != nil })
	if !p.halted && (oldest < 0 || !e.queue[oldest].abandoned()) {
		return
	}
	keep := 0
	switch finishing := e.call.is(done) && e.call.gap == nil || e.call.is(running) && (p.halted || !e.call.slow); {
	case finishing && e.view != nil && !e.call.rewound():
		keep = e.view.admitted
		e.view.recalled = min(e.view.recalled, keep)
	case e.call.is(running):
		p.forget(e)
	case finishing && e.pending && len(e.queue) == 0: // its event is parked
	default:
		p.forget(e)
		e.call = nil
		e.pending = e.pending && !p.halted
	}
	rest := slices.DeleteFunc(e.queue[keep:], func(ev *event) bool {
		drop := p.halted || ev.abandoned()
		if drop {
			p.release(e, ev, false)
		}
		return drop
	})
	e.queue = e.queue[:keep+len(rest)]
}

// release finishes one of e's events. The budget of one that a running call
// still uses is given back when the call ends.
func (p *pipeline) release(e *entity, ev *event, durable bool) {
	e.bytes -= ev.cost
	if e.call.is(running) && e.call.origin == ev {
		e.call.cost, ev.cost = ev.cost, 0
	}
	p.finish(ev, durable)
}

// settle ends a turn whose change is durable, or was empty.
func (p *pipeline) settle(e *entity) {
	v := e.view
	e.m.counters.add(&v.change, v.duplicates)
	p.watch.turnEnded(p, e)
	undecided := slices.DeleteFunc(e.queue[:v.admitted], func(ev *event) bool {
		if ev.decided {
			p.release(e, ev, true)
		}
		return ev.decided
	})
	// The undecided move up to the rest of the queue, which may be long.
	gone := v.admitted - len(undecided)
	copy(e.queue[gone:], undecided)
	clear(e.queue[:gone])
	e.queue = e.queue[gone:]
	v.admitted, v.recalled = len(undecided), max(0, v.recalled-gone)

	if v.used {
		p.spareCalls.put(e.call)
		e.call = nil
	}
	e.trouble = trouble{}
	e.backlog, e.backedUp = v.row.Waiting, e.backedUp && len(e.queue) > 0
	e.pending = e.woken || v.change.Raced || v.row.Waiting && v.stop.runnable()
	if v.wait.Owner != p.owner && !e.woken {
		e.leased = time.Time{}
	} else if v.wait.WakeAt != v.baseWait.WakeAt {
		e.leased = p.now
	}
	if v.spent() {
		p.forget(e)
	} else {
		v.nextTurn()
	}
}

// rest leaves an entity alone for longer the more often it has failed.
func (p *pipeline) rest(e *entity) {
	e.busy, e.trouble.restTill = true, p.now.Add(backoff(e.trouble.failures, tick/2, maxPause))
	p.resting = append(p.resting, e)
}

func (p *pipeline) wakeRested() {
	resting := p.resting
	p.resting = nil
	for _, e := range resting {
		if p.now.Before(e.trouble.restTill) && !p.halted {
			p.resting = append(p.resting, e)
		} else {
			p.resume(e)
		}
	}
}

func (p *pipeline) resume(e *entity) {
	e.busy = false
	p.step(e)
}
