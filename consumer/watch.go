package consumer

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	lookEvery = 250 * time.Millisecond
	// slowCall is when a running call stops holding back offsets and memory.
	slowCall = time.Second
	// longQueue is when a queue behind quicker calls does.
	longQueue = 5 * time.Second
	// window is the time over which failures and parking are weighed, and
	// enough is the least number of cases that says anything.
	window = time.Second
	enough = 100
)

// watch is what the loop keeps an eye on as time passes.
type watch struct {
	looked, windowStart time.Time
	progress, alive     time.Time
	renewing            bool
	// In this window: events consumed; events that failed; entities seen for the
	// first time; and those of them that parked on a gap.
	consumed, failed, met, midLife int
}

// turnEnded takes note of a turn that is durable.
func (w *watch) turnEnded(p *pipeline, e *entity) {
	v := e.view
	if w.consumed += len(v.change.History); len(v.change.Unpark) > 0 {
		w.progress = p.now
	}
	if v.base.Revision == 0 {
		if w.met++; v.row.Last == sequence.None && v.wait.Kind == store.WaitGap {
			w.midLife++
		}
	}
	switch kind := v.wait.Kind; {
	case v.used && e.call.err != nil:
		w.failed++
		p.log.warn("a handler or hook failed; its entity waits", "machine", e.m.Name, "key", e.key,
			"seq", v.wait.HeadSeq, "wait", kind, "attempts", v.wait.Attempts, "error", e.call.err)
	case kind != v.baseWait.Kind && v.wait.Rules != 0 && kind != store.WaitGap:
		p.log.warn("an entity is stuck; see `inorder explain`", "machine", e.m.Name, "key", e.key,
			"seq", v.wait.HeadSeq, "wait", kind, "cause", v.wait.Cause)
	}
}

func (p *pipeline) look() {
	w := &p.watch
	if p.now.Sub(w.looked) < lookEvery {
		return
	}
	w.looked = p.now
	var leased []store.Ref
	for _, m := range p.machines {
		for _, e := range m.entities {
			if !w.renewing && !e.leased.IsZero() && p.now.Sub(e.leased) > leaseTime/3 && !e.call.revoked() {
				leased, e.leased = append(leased, e.ref()), p.now
			}
			e.detach()
			p.relieve(e)
		}
	}
	p.renew(leased)
	if p.now.Sub(w.windowStart) >= window {
		p.weighWindow()
	}
	flow := &Flow{Running: true, Active: p.active, Throttled: p.throttled.Load(), Progress: w.progress, StoreErr: p.outage.err}
	if a := p.assigned(); a != nil {
		var read bool
		flow.Lag, read = a.lag()
		if flow.CaughtUp = read && p.idle(); read && (p.outage.err == nil || p.idle()) {
			w.alive = p.now
		}
	}
	if w.progress.After(w.alive) {
		w.alive = w.progress
	}
	flow.Alive = w.alive
	p.flow.Store(flow)
}

// relieve has an entity park its queue if that holds others up: behind a slow
// call, behind stored events, or taking much of a budget that has run out.
func (p *pipeline) relieve(e *entity) {
	was := e.spilling()
	if e.call.is(running) && p.now.Sub(e.call.started) > slowCall {
		e.call.slow = true
	}
	if len(e.queue) > 1 && p.now.Sub(e.queue[len(e.queue)/2].arrived) > lookEvery {
		greedy := e.call != nil && e.bytes > p.budgetSize/16 && p.starved.Load() > 0
		stalling := e.call.is(running) && p.now.Sub(e.queue[len(e.queue)/2].arrived) > longQueue
		e.backedUp = e.backedUp || greedy || stalling || e.backlog && e.pending
	}
	if !was && (e.spilling() || e.call.is(running) && e.call.slow) {
		p.step(e)
	}
}

func (p *pipeline) renew(refs []store.Ref) {
	if len(refs) == 0 {
		return
	}
	p.watch.renewing = true
	lease := store.Lease{Owner: p.owner, Until: p.micros + leaseTime.Microseconds()}
	p.offload(leaseTime, func(ctx context.Context) func() {
		// If this fails, another consumer may repeat a handler, which is allowed.
		_ = store.RenewLeases(ctx, p.store, refs, lease)
		return func() { p.watch.renewing = false }
	})
}

func (p *pipeline) weighWindow() {
	w := &p.watch
	failing := w.failed >= enough && w.failed > w.consumed
	if p.throttled.Swap(failing) != failing && failing {
		p.log.warn("most handlers fail; reading is slowed until they recover", "failed", w.failed, "consumed", w.consumed)
	}
	if w.met >= enough {
		if w.midLife*10 >= w.met*8 {
			p.log.warn("nearly every new entity starts mid-life and parks; if they were under way before "+
				"this consumer, give their states to `inorder import`", "entities", w.met, "parked", w.midLife)
		}
		w.met, w.midLife = 0, 0
	}
	w.windowStart, w.consumed, w.failed = p.now, 0, 0
}
