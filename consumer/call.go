package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// call is one run of the user's code for an entity: a handler, the rejection
// hook, one and then the other, or the gap hook.
type call struct {
	entity  *entity
	state   callState
	started time.Time
	// slow: it has run so long that the entity's events are parked meanwhile.
	slow bool

	// What it is for: an event, at a version of its entity; or else a gap.
	event   Event
	version int64
	gap     *Gap
	// origin is the event if it came from the queue. cost and resident are the
	// memory that the call is charged for.
	origin         *event
	cost, resident int64

	// What came of it. With a rejection, the ops are the hook's.
	rejection *Rejection
	ops       []store.Op
	backfill  []*event
	err       error
}

type callState int

const (
	unstarted callState = iota
	queued
	running
	done
)

func (c *call) is(s callState) bool { return c != nil && c.state == s }

func (c *call) active() bool { return c.is(queued) || c.is(running) }

func (c *call) isFor(row *store.Entity, w *waiter) bool {
	return c != nil && c.gap == nil && c.version == row.Version && c.event.From == row.State &&
		c.event.probe == w.Probe && c.event.fingerprint == w.Fingerprint
}

// revoked says that the event's partition has gone to another owner.
func (c *call) revoked() bool { return c != nil && c.origin != nil && c.origin.abandoned() }

// rewound says that the store may have lost what came before the event.
func (c *call) rewound() bool { return c.revoked() && c.origin.chunk.assignment.rewound.Load() }

func (t *turn) newCall(w *waiter, to string, rejection *Rejection) *call {
	c := t.p.spareCalls.get()
	c.entity, c.version, c.origin, c.rejection = t.e, t.row.Version, w.ev, rejection
	c.event = Event{
		Machine: t.m.Name, Key: t.e.key, Seq: w.Seq, Type: w.Type, ID: w.Body.ID, Payload: w.Body.Payload,
		From: t.row.State, To: to, Attempt: 1, Record: w.Body.Record,
		epoch: t.row.Epoch, probe: w.Probe, fingerprint: w.Fingerprint,
	}
	if t.m.unnumbered() {
		c.event.Seq = t.m.sequence.Consume(t.row.Position, w.Seq).Last
	}
	if t.wait.Kind == store.WaitRetry && t.waitsOn(w) {
		c.event.Attempt += int(t.wait.Attempts)
	}
	if w.ev == nil {
		c.resident = w.size
	}
	return c
}

// fail records what went wrong in the user's code or in what it staged. It
// reports whether the rejection hook must now run.
func (c *call) fail(err error) (hook bool) {
	c.ops = nil
	_, rejected := errors.AsType[rejectError](err)
	switch {
	case c.rejection != nil:
		c.err = fmt.Errorf("the rejection hook failed: %w", err)
		return false
	case rejected:
		c.rejection = &Rejection{store.ByHandler, err.Error()}
	case errors.Is(err, store.ErrMissed):
		c.rejection = &Rejection{store.ByExecOne, store.ErrMissed.Error()}
	default:
		c.err = err
		return false
	}
	c.event.To = c.event.From
	return c.entity.m.onReject != nil
}

// caller starts calls in order, up to Concurrency at a time.
type caller struct {
	waiting queue[*call]
	running int
	crew    crew
	scratch []*call
}

func (p *pipeline) requestCall(c *call) {
	c.state, c.entity.call = queued, c
	p.caller.waiting.push(c)
}

func (p *pipeline) startCalls() {
	r := &p.caller
	starting := r.scratch[:0]
	for r.waiting.len() > 0 && r.running < p.cfg.Concurrency {
		switch c := r.waiting.pop(); {
		case c.entity.call != c:
		case p.halted || c.revoked():
			c.entity.call = nil
			p.step(c.entity)
		default:
			c.state, c.started, c.slow = running, p.now, false
			p.resident += c.resident
			r.running++
			starting = append(starting, c)
		}
	}
	r.crew.give(starting)
	r.scratch = starting
}

func (p *pipeline) collectCalls() {
	ended := p.caller.crew.collect(p.caller.scratch[:0])
	for _, c := range ended {
		p.called(c)
	}
	p.caller.scratch = ended
}

func (p *pipeline) runCall(c *call) {
	m := c.entity.m
	if c.gap != nil {
		c.err = p.invoke(m, func(ctx context.Context) error { return p.backfill(ctx, c) })
		return
	}
	for again := true; again; {
		w := new(Write) // never reused, in case the user's code keeps it
		err := p.invoke(m, func(ctx context.Context) error {
			if c.rejection != nil {
				return m.onReject(ctx, c.event, *c.rejection, w)
			}
			return m.handlers[c.event.Type](ctx, c.event, w)
		})
		c.ops = store.Unstage(w)
		for i := 0; i < len(c.ops) && err == nil; i++ {
			if c.ops[i].Call == nil {
				err = store.CheckStatement(c.ops[i].SQL)
			}
		}
		again = err != nil && c.fail(err)
	}
}

// invoke runs the user's code within HandlerTimeout, and survives its panic.
func (p *pipeline) invoke(m *machine, code func(context.Context) error) (err error) {
	began := time.Now()
	ctx := newDeadline(p.work, began.Add(p.cfg.HandlerTimeout))
	defer func() {
		ctx.end()
		took := time.Since(began)
		p.cfg.Observer.Handled(m.Name, took)
		if took >= p.cfg.HandlerTimeout {
			// Whatever it returned may only be the timeout's doing.
			err = fmt.Errorf("it took longer than HandlerTimeout (%v): %w", p.cfg.HandlerTimeout, context.DeadlineExceeded)
		}
	}()
	defer store.Recover(&err)
	return code(ctx)
}

func (p *pipeline) backfill(ctx context.Context, c *call) error {
	m := c.entity.m
	records, err := m.onGap(ctx, *c.gap)
	if err != nil {
		return err
	}
	events := make([]*event, len(records))
	for i := range records {
		ev := &event{}
		if err := p.decode(ctx, m, "", &records[i], ev); err != nil {
			return err
		}
		if ev.malformed != nil {
			return fmt.Errorf("the gap hook's record %d is malformed: %w", i, ev.malformed)
		}
		if ev.key != c.gap.Key {
			return fmt.Errorf("the gap hook's record %d is for key %q", i, ev.key)
		}
		events[i] = ev
	}
	c.backfill = events
	return nil
}

func (p *pipeline) called(c *call) {
	e := c.entity
	p.caller.running--
	p.freed, p.resident = p.freed+c.cost, p.resident-c.resident
	c.state, c.cost = done, 0
	if c.err == nil {
		for _, ev := range c.backfill {
			e.enqueue(ev, p.now)
		}
	}
	if c.backfill = nil; c.gap != nil && p.halted {
		e.call = nil // what it supplied will be dropped, so it must be asked again
	}
	p.step(e)
}
