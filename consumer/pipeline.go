package consumer

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/internal/store"
)

const (
	tick = 25 * time.Millisecond
	// storeTimeout gives up on a store that does not answer at all.
	storeTimeout = 15 * time.Second
	// maxPause is the longest wait between tries during an outage.
	maxPause = 2 * time.Second
)

// pipeline is one Run. A single goroutine, the loop, owns every entity and makes
// every decision. Whatever can block runs in another goroutine, which posts its
// result back.
type pipeline struct {
	*Consumer
	store store.Driver
	log   *logger
	// owner tells this run's leases from others'.
	owner int64
	// work ends only when Run is about to return.
	work    context.Context
	endWork context.CancelFunc
	workers sync.WaitGroup
	mail    mailbox

	// budget is the room for delivered records, two thirds of MaxMemory.
	budget     *semaphore.Weighted
	budgetSize int64
	starved    atomic.Int32 // deliveries waiting for room
	throttled  atomic.Bool  // most handlers fail
	claimed    atomic.Int32 // entities in memory whose timers were claimed
	throttle   chan struct{}
	session    atomic.Pointer[session]

	// The rest belongs to the loop.
	now      time.Time // of the current round
	micros   int64     // the same, by the stored clock
	active   int       // entities in memory
	freed    int64     // budget to give back after this round
	resident int64     // bytes read back from the parked table: the last third
	resting  []*entity
	outage   outage
	halted   bool // no further handler may start
	whenIdle []chan struct{}
	loader   loader
	caller   caller
	writer   writer
	keeper   keeper
	watch    watch

	spareEntities spares[entity]
	spareViews    spares[view]
	spareCalls    spares[call]
}

func newPipeline(ctx context.Context, c *Consumer) *pipeline {
	p := &pipeline{
		Consumer: c, store: store.DriverOf(c.cfg.Store), log: newLogger(c.cfg.Logger), owner: rand.Int64() | 1,
		budgetSize: c.cfg.MaxMemory * 2 / 3, throttle: make(chan struct{}, 1),
	}
	p.work, p.endWork = context.WithCancel(context.WithoutCancel(ctx))
	p.budget = semaphore.NewWeighted(p.budgetSize)
	p.mail.signal = make(chan struct{}, 1)
	p.caller.crew = crew{start: p.workers.Go, run: p.runCall, signal: p.mail.signal}
	p.writer.pace = newPace(p.store.Lanes())
	p.watch.progress = time.Now()
	return p
}

func (p *pipeline) start() {
	p.flow.Store(&Flow{Running: true, Progress: p.watch.progress, Alive: p.watch.progress})
	p.workers.Go(p.loop)
}

// stop lets what is running finish, within StopTimeout, and ends the rest.
func (p *pipeline) stop() {
	p.post(func() {
		p.halted = true
		p.stepAll()
	})
	grace, cancel := context.WithTimeout(p.work, p.cfg.StopTimeout)
	defer cancel()
	p.waitIdle(grace)
	p.endWork()
	p.workers.Wait()
	for _, m := range p.machines {
		m.entities = nil
	}
	p.flow.Store(&Flow{Progress: p.watch.progress, Alive: p.watch.progress})
}

func (p *pipeline) loop() {
	defer p.caller.crew.dismiss()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var jobs []func()
	for {
		ticked := false
		select {
		case <-p.mail.signal:
		case <-ticker.C:
			ticked = true
		case <-p.work.Done():
			return
		}
		p.now, p.micros = time.Now(), p.cfg.Now().UnixMicro()
		jobs = p.mail.swap(jobs)
		for _, job := range jobs {
			job()
		}
		p.collectCalls()
		if ticked {
			p.wakeRested()
			p.look()
		}
		p.dispatch()
	}
}

// dispatch starts whatever there is room for.
func (p *pipeline) dispatch() {
	p.startCalls()
	p.startCommits()
	if !p.now.Before(p.outage.until) {
		p.startLoads()
		p.startKeeping()
	}
	p.startLookups()
	if p.freed > 0 {
		p.budget.Release(p.freed)
		p.freed = 0
	}
	if p.idle() {
		for _, waiter := range p.whenIdle {
			close(waiter)
		}
		p.whenIdle = nil
	}
}

func (p *pipeline) idle() bool { return p.active == 0 && p.keeper.idle() }

// waitIdle reports whether all work in flight ended before ctx did.
func (p *pipeline) waitIdle(ctx context.Context) bool {
	idle := make(chan struct{})
	p.post(func() { p.whenIdle = append(p.whenIdle, idle) })
	select {
	case <-idle:
		return true
	case <-ctx.Done():
		return false
	}
}

// post has the loop run job. It never blocks.
func (p *pipeline) post(job func()) { p.mail.put(job) }

// offload runs blocking work away from the loop, then its result on the loop.
func (p *pipeline) offload(limit time.Duration, work func(context.Context) (then func())) {
	p.workers.Go(func() {
		ctx, cancel := context.WithTimeout(p.work, limit)
		defer cancel()
		p.post(work(ctx))
	})
}

// outage paces the use of a store that fails.
type outage struct {
	failures int
	until    time.Time
	err      error
}

// storeAnswered records how a use of the store ended.
func (p *pipeline) storeAnswered(err error) {
	o := &p.outage
	if err == nil {
		o.failures, o.err = 0, nil
		return
	}
	o.failures++
	o.err, o.until = err, p.now.Add(backoff(o.failures, tick, maxPause))
	p.log.warn("the store failed; events wait and nothing is lost", "error", err)
}
