package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// callRun is an entity's latest call. While that runs, its worker owns the last three fields.
type callRun struct {
	inLine  bool
	started time.Time
	// charge and resident are the memory that it keeps in use.
	charge, resident int64

	task *entity.Task

	ops      []store.Op
	supplied []*entity.Event
	err      error
}

// uses reports whether a call that is running was given ev.
func (t *tracked) uses(ev *entity.Event) bool { return t.Calling() && t.call.task.Arrived == ev }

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
		if *c = (callRun{started: l.now, task: t.BeginCall()}); c.task.Arrived == nil {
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
		result := entity.Result{Err: c.err, Supplied: c.supplied}
		for i := range c.ops {
			if result.Staged = max(result.Staged, entity.StagedStatements); c.ops[i].Call != nil {
				result.Staged = entity.StagedCode
			}
		}
		for _, ev := range c.supplied {
			ev.Tag.(*record).arrived = l.age()
		}
		t.Returned(result)
		c.supplied = nil
		l.table.touch(t)
	}
}

// runCall is a worker's.
func (s *shared) runCall(t *tracked) {
	c := &t.call
	c.err = s.invoke(t.m, func(ctx context.Context) (err error) {
		if c.task.Kind == entity.Backfill {
			c.supplied, err = s.backfill(ctx, t.m, t.Key, c.task.Gap)
		} else {
			c.ops, err = t.m.Call(ctx, t.Key, c.task)
		}
		return err
	})
}

func (s *shared) backfill(ctx context.Context, m *Machine, key string, gap entity.Span) ([]*entity.Event, error) {
	records, err := m.Backfill(ctx, key, gap)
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
