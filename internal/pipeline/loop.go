package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/entity"
)

const tick = 25 * time.Millisecond

// loop is the part of a run that belongs to one goroutine.
type loop struct {
	*shared
	process entity.Process
	// now is the time of the current round; process has it by the stored clock.
	now, began time.Time

	table     table
	loads     loads
	lookups   lookups
	calls     calls
	commits   commits
	malformed malformed
	monitor   monitor
	outage    outage
	// erasErr is what the latest look at the eras met.
	erasErr atomic.Pointer[error]

	// freed is the budget to give back after this round. resident is the memory of
	// what was read back from the parked table: the last third of MaxMemory.
	freed, resident int64
	whenIdle        []chan struct{}
	// runners are those that are idle.
	runners []*runner
}

func newLoop(s *shared) *loop {
	l := &loop{shared: s, began: time.Now()}
	l.process = entity.Process{Listener: &l.table, Owner: s.owner, RetryMin: s.RetryMin.Microseconds(), RetryMax: s.RetryMax.Microseconds()}
	l.table = table{l: l, byKey: map[*Machine]map[string]*tracked{}}
	for _, m := range s.Machines {
		l.table.byKey[m] = map[string]*tracked{}
	}
	l.loads.l, l.malformed = l, malformed{l: l, waiting: map[*Machine]*queue[*record]{}}
	l.lookups = lookups{l: l, lines: map[*Machine]*lookupLine{}}
	l.calls = calls{l: l, workers: workers{shared: s}}
	l.commits = commits{l: l, sizer: newBatchSizer(s.Store.Lanes())}
	l.monitor = monitor{l: l, progress: time.Now()}
	return l
}

func (l *loop) start() {
	l.Report(Flow{Running: true, Progress: l.monitor.progress, Alive: l.monitor.progress})
	l.goroutines.start(l.run)
	l.goroutines.start(func() {
		for sleep(l.work, l.rt, tick) {
			l.post(l.ticked)
		}
	})
}

// stop lets what is running finish, within StopTimeout, and ends the rest.
func (l *loop) stop() {
	l.post(func() {
		l.process.Stopping = true
		l.table.touchAll()
	})
	grace, cancel := context.WithTimeout(l.work, l.StopTimeout)
	defer cancel()
	l.waitIdle(grace)
	l.endWork()
	l.goroutines.wait()
	l.Report(Flow{Progress: l.monitor.progress, Alive: l.monitor.progress})
}

func (l *loop) run() {
	defer l.calls.workers.dismiss()
	for jobs := []func(){}; l.rt.Wait(l.work, l.mail.signal, 0); {
		jobs = l.mail.swap(jobs)
		l.now, l.process.Now = time.Now(), l.micros()
		l.noteRevocations()
		for _, job := range jobs {
			job()
		}
		l.calls.collect()
		l.table.advance()
		l.dispatch()
	}
}

func (l *loop) noteRevocations() {
	p := &l.process
	lost := entity.Tenure(l.lost.Load())
	if revoked := max(lost, entity.Tenure(l.revoked.Load())); revoked > p.Revoked || lost > p.Lost {
		p.Revoked, p.Lost = revoked, lost
		l.table.touchAll()
	}
}

func (l *loop) ticked() {
	l.commits.wakeRested()
	l.monitor.look()
}

// dispatch starts whatever there is room for.
func (l *loop) dispatch() {
	l.calls.start()
	l.commits.start()
	if !l.now.Before(l.outage.until) {
		l.loads.start()
		l.malformed.start()
	}
	l.lookups.start()
	if l.freed > 0 {
		l.budget.give(l.freed)
		l.freed = 0
	}
	if l.idle() {
		for _, waiter := range l.whenIdle {
			close(waiter)
		}
		l.whenIdle = nil
	}
}

func (l *loop) age() time.Duration { return l.now.Sub(l.began) }

func (l *loop) idle() bool { return len(l.table.all) == 0 && l.malformed.idle() }

// waitIdle reports whether all work in flight ended before ctx did. It is not for
// the loop's own goroutine.
func (l *loop) waitIdle(ctx context.Context) bool {
	idle := make(chan struct{})
	l.post(func() { l.whenIdle = append(l.whenIdle, idle) })
	return l.rt.Wait(ctx, idle, 0)
}

// finish lets go of a record. Unless its outcome is durable, its partition's offset
// stays behind it for good.
func (l *loop) finish(r *record, durable bool) {
	if r.chunk != nil {
		r.chunk.close(r.index, durable)
	}
	if r.retry != nil {
		r.retry.settle(durable)
	}
	if r.charged {
		l.freed += r.Size
	}
	if durable {
		l.monitor.progress = l.now
	}
}

// outage slows the use of a store that fails.
type outage struct {
	failures int
	until    time.Time
	err      error
}

// storeAnswered records how a use of the store ended.
func (l *loop) storeAnswered(err error) {
	o := &l.outage
	if err == nil {
		o.failures, o.err = 0, nil
		return
	}
	o.failures++
	o.err, o.until = err, l.now.Add(entity.Backoff(o.failures, tick, maxPause))
	l.log.warn("the store failed; events wait and nothing is lost", "error", err)
}
