package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// callRun is an entity's latest call. While that runs, its worker owns the fields after task.
type callRun struct {
	inLine  bool
	started time.Time
	slow    atomic.Bool
	// charge and resident are the memory that it keeps in use.
	charge, resident int64

	era  *era
	task *entity.Task

	ops    []store.Op
	result entity.Result
}

// uses reports whether a call that is running may have been given ev.
func (t *tracked) uses(ev *entity.Event) bool {
	return t.Calling() && (t.call.task.Arrived == ev || t.call.task.Kind == entity.Run)
}

// calls starts calls in order, up to Concurrency at a time.
type calls struct {
	l       *loop
	waiting queue[*tracked]
	running int
	workers workers
	scratch []*tracked
}

func (s *calls) add(t *tracked) {
	if !t.call.inLine {
		t.call.inLine = true
		s.waiting.push(t)
	}
}

func (s *calls) start() {
	l, starting := s.l, s.scratch[:0]
	for s.waiting.len() > 0 && s.running < l.Concurrency && !l.process.Stopping {
		t := s.waiting.pop()
		if t.call.inLine = false; !t.WantsCall() {
			continue
		}
		c := &t.call
		if *c = (callRun{started: l.now, era: t.era, task: t.BeginCall()}); c.task.Arrived == nil {
			c.resident = c.task.Size
		}
		l.resident += c.resident
		s.running++
		starting = append(starting, t)
	}
	s.workers.give(starting)
	s.scratch = starting
}

func (s *calls) collect() {
	l := s.l
	s.scratch = s.workers.collect(s.scratch[:0])
	for _, t := range s.scratch {
		c := &t.call
		s.running--
		l.freed, l.resident = l.freed+c.charge, l.resident-c.resident
		for _, ev := range c.result.Supplied {
			ev.Tag.(*record).arrived = l.age()
		}
		t.Returned(c.result)
		c.result = entity.Result{}
		l.table.step(t)
	}
}

// runCall is a worker's.
func (s *shared) runCall(t *tracked) {
	c := &t.call
	r := &c.result
	var took time.Duration
	took, r.Err = s.invoke(func(ctx context.Context) (err error) {
		switch c.task.Kind {
		case entity.Backfill:
			r.Supplied, err = s.backfill(ctx, t.m, t.Key, c.task)
		case entity.Run:
			err = s.runPure(ctx, t)
		default:
			c.ops, r.Output, err = t.m.Call(ctx, t.Key, c.task, c.era.replays(t.Key, c.task))
			r.Staged = stagedBy(c.ops)
		}
		return err
	})
	r.Quick = took < quickRun
	runs := max(1, r.Succeeded)
	for range runs {
		s.Observer.Handled(t.m.Name, took/time.Duration(runs))
	}
}

// quickRun is how long a run may take and still be lengthened.
const quickRun = 50 * time.Millisecond

// runPure gives up on a run that has become slow, whose change is dropped anyway.
func (s *shared) runPure(ctx context.Context, t *tracked) error {
	c := &t.call
	r, run := &c.result, c.task.Run
	for c.ops = make([]store.Op, 0, len(run)); r.Succeeded < len(run) && !c.slow.Load(); {
		ops, output, err := t.m.Call(ctx, t.Key, &run[r.Succeeded], c.era.replays(t.Key, &run[r.Succeeded]))
		if output.Staged = stagedBy(ops); err != nil || !r.Follow(t.m.Machine, run, output) {
			return cmp.Or(err, r.Err)
		}
		c.ops = append(c.ops, ops...)
	}
	return nil
}

func stagedBy(ops []store.Op) (staged entity.Staged) {
	for i := range ops {
		if staged = entity.StagedStatements; ops[i].Call != nil {
			return entity.StagedCode
		}
	}
	return staged
}

func (s *shared) backfill(ctx context.Context, m *Machine, key string, t *entity.Task) ([]*entity.Event, error) {
	records, err := m.Backfill(ctx, key, t.Source, t.Gap)
	if err != nil {
		return nil, err
	}
	events := make([]*entity.Event, len(records))
	for i := range records {
		r := newRecord(&records[i])
		switch err := s.decode(ctx, m, "", r); {
		case err != nil:
			return nil, err
		case r.malformed != nil:
			return nil, fmt.Errorf("the gap hook's record %d is malformed: %w", i, r.malformed)
		case r.key != key:
			return nil, fmt.Errorf("the gap hook's record %d is for key %q", i, r.key)
		}
		events[i] = &r.Event
	}
	return events, nil
}
