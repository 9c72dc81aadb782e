package pipeline

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/entity"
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

// commitRun is an entity's latest commit.
type commitRun struct {
	change store.Change
	// weight estimates its share of a transaction's time.
	weight int
	// justLoaded says that it is the first since the entity was loaded.
	justLoaded bool
	// checked is the loop's age when its latest commit to check the era was ready.
	checked time.Duration
	trouble
}

// trouble is what has gone wrong since an entity's last commit.
type trouble struct {
	failures int
	// busySince is when its row, or one that it needs, was first found locked.
	busySince time.Time
	// alone says that its next commit shares no transaction.
	alone bool
	// restEnds is when it goes on, or zero.
	restEnds time.Time
}

func (t *trouble) resting() bool { return !t.restEnds.IsZero() }

// commits groups whatever is ready into transactions, first come first served. It
// has no timer: batches grow by themselves while earlier ones are being written.
type commits struct {
	l              *loop
	waiting, alone queue[*tracked]
	// weight is that of waiting, and loadedWeight of those in it that were just loaded.
	weight, loadedWeight int
	running, side        int
	started              time.Time
	sizer                batchSizer
	resting              []*tracked
}

// aheadOfLoads says that to load more would only make views older and larger. Entities
// that go on from memory do not count: however busy they are, they keep no other out.
func (s *commits) aheadOfLoads() bool { return s.loadedWeight > s.sizer.window() }

func (s *commits) add(t *tracked) {
	c, bytes := t.Change()
	run := &t.commit
	if run.change = store.NewChange(t.ref(), c); c.Staged != entity.StagedNothing {
		run.change.Ops = t.call.ops
	}
	// The row that it goes on from has passed a check since these events came, and so vouches for them.
	run.change.Era = &t.era.Era
	if run.change.Vouched = !run.justLoaded && c.OnlyRow && cameBefore(t.Admitted(), run.checked); !run.change.Vouched {
		run.checked = s.l.age()
	}
	rows := len(c.Steps) + 2*(len(c.Park)+len(c.Rejections)) + len(c.Unpark)
	run.weight = weightUnit - 1 + max(1, rows) + 2*len(run.change.Ops) + int(bytes>>12)
	if run.alone {
		s.alone.push(t)
		return
	}
	s.waiting.push(t)
	if s.weight += run.weight; run.justLoaded {
		s.loadedWeight += run.weight
	}
}

func cameBefore(events []*entity.Event, age time.Duration) bool {
	return len(events) > 0 && events[len(events)-1].Tag.(*record).arrived < age
}

func (s *commits) start() {
	for s.waiting.len() > 0 {
		size := s.sizer.next(s.weight, s.running, s.side, s.l.now.Sub(s.started))
		if size == 0 {
			break
		}
		batch, weight := s.waiting.take(size, func(t *tracked) int { return t.commit.weight })
		for _, t := range batch {
			if t.commit.justLoaded {
				s.loadedWeight, t.commit.justLoaded = s.loadedWeight-t.commit.weight, false
			}
		}
		s.weight, s.running, s.started = s.weight-weight, s.running+1, s.l.now
		s.commit(batch, func(took, queued time.Duration, clean bool) {
			if s.running--; clean {
				s.sizer.learn(len(batch), weight, took, queued, s.weight)
			}
		})
	}
	// Entities that held a batch up go one at a time, in lanes of their own.
	for s.alone.len() > 0 && s.side < max(1, s.sizer.maxLanes/3) {
		s.side++
		s.commit([]*tracked{s.alone.pop()}, func(_, _ time.Duration, _ bool) { s.side-- })
	}
}

func (s *commits) commit(batch []*tracked, ended func(took, queued time.Duration, clean bool)) {
	l, changes := s.l, make([]*store.Change, len(batch))
	for i, t := range batch {
		changes[i] = &t.commit.change
	}
	l.offload(commitTimeout, func(ctx context.Context) func() {
		began := time.Now()
		var queued time.Duration
		err := l.Store.Commit(ctx, changes, func(t store.Times) {
			queued += t.Queued
			l.Observer.Held(RowLock, t.Held)
		})
		took := time.Since(began)
		l.Observer.Committed(len(changes), took)
		return func() {
			ended(took, queued, err == nil)
			l.storeAnswered(err)
			s.measureLocks(batch)
			for _, t := range batch {
				if t.commit.change.Result == store.Committed {
					t.Committed(&l.process)
				} else {
					s.failed(t, began)
				}
				t.commit.change = store.Change{}
				l.table.step(t)
			}
		}
	})
}

// measureLocks counts a row that was skipped as contention, and the time from
// its first skip to its commit as the wait. Like the hold, that is per commit.
func (s *commits) measureLocks(batch []*tracked) {
	o, contended, granted, waited := s.l.Observer, 0, false, time.Duration(0)
	for _, t := range batch {
		switch c := &t.commit.change; {
		case c.Result == store.Busy:
			if contended++; c.Err != nil {
				o.TimedOut(RowLock, lock.CauseWait)
			}
		case c.Result == store.Committed && !t.commit.busySince.IsZero():
			granted, waited = true, max(waited, s.l.now.Sub(t.commit.busySince))
		case c.Result == store.Committed:
			granted = true
		}
	}
	if o.Requested(RowLock, len(batch), contended); granted {
		o.Waited(RowLock, waited)
	}
}

// failed says when a change that did not commit, or may not have, is tried again,
// and whether its ops have had chances enough.
func (s *commits) failed(t *tracked, began time.Time) {
	run, now := &t.commit, s.l.now
	c, blamed := &run.change, false
	switch c.Result {
	case store.Outdated:
		t.m.Counters.Fenced.Add(1)
		notify(s.l.refused)
	case store.Busy:
		if run.busySince.IsZero() {
			run.busySince = began
		}
		blamed = now.Sub(run.busySince) > busyPatience && (run.failures >= maxTries || now.Sub(began) > busyPatience)
		run.failures, run.alone = run.failures+1, true
	case store.Failed, store.Missed:
		blamed = true
	default:
		// An event that keeps breaking the connection, though the store answers
		// every load in between, is first set apart and then parked.
		run.failures++
		blamed, run.alone = run.failures >= maxTries, run.failures > 1
	}
	var blame error
	if blamed && c.Err != nil {
		blame, run.trouble = c.Err, trouble{}
	}
	if t.NotCommitted(&s.l.process, c.Result == store.Outdated, blame); run.failures > 1 {
		run.restEnds, s.resting = now.Add(entity.Backoff(run.failures, tick/2, maxPause)), append(s.resting, t)
	}
}

func (s *commits) wakeRested() {
	resting := s.resting
	s.resting = nil
	for _, t := range resting {
		if s.l.now.Before(t.commit.restEnds) && !s.l.process.Stopping {
			s.resting = append(s.resting, t)
		} else {
			t.commit.restEnds = time.Time{}
			s.l.table.touch(t)
		}
	}
}
