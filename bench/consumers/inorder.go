package main

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock"
)

// newInorder sets up a consumer with every default. The types below only watch.
func (c *child) newInorder(ctx context.Context) (runner, error) {
	open, stage := func(ctx context.Context) (consumer.Store, error) { return pgstore.New(ctx, c.pool) }, stage
	if c.Contender == inorderSQL {
		open, stage = c.sqlStore, stageSQL
	} else if c.w.onMySQL {
		open, stage = c.mysqlStore, stageMySQL
	}
	pg, err := open(ctx)
	if err != nil {
		return runner{}, err
	}
	source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{c.Kafka}, Group: c.Group})
	if err != nil {
		return runner{}, err
	}
	c.Machine.Topics = []string{c.Topic}
	cfg := consumer.Config{
		Machines: []config.Machine{c.Machine}, Source: gatedSource{source, c}, Store: pg, Observer: observer{c},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	timed := &timedDriver{Driver: store.DriverOf(pg), c: c}
	if c.w.perSecond > 0 {
		cfg.Store = store.NewHandle(timed)
	}
	app, err := consumer.New(cfg)
	if err != nil {
		return runner{}, err
	}
	if c.w.write != noWrite {
		handler := consumer.JSON(func(_ context.Context, e consumer.Event, payload event, w *consumer.Write) error {
			if payload.Sent != 0 {
				timed.sent.Store(e.Key, payload.Sent)
			}
			time.Sleep(c.w.wait)
			stage(w, c.w.write, payload, e.Attempt)
			return nil
		})
		handle := app.Handle
		if c.Contender == inorderPure {
			handle = app.HandlePure
		}
		for _, t := range c.Machine.Transitions {
			handle(c.Machine.Name, t.Event, handler)
		}
	}
	return runner{run: app.Run, count: func() int64 {
		outcomes := app.Stats().Machines[c.Machine.Name].Events
		return outcomes["applied"] + outcomes["ignored"] + outcomes["rejected"]
	}}, nil
}

func stage(w *consumer.Write, kind write, e event, attempt int) {
	switch kind {
	case foldBalance:
		kept := e // only this case need move the event to the heap
		pgstore.InTx(w, func(ctx context.Context, tx pgx.Tx) error { return foldInTx(ctx, tx, &kept) })
	case insertIfListed:
		kind.statements(&e, attempt, w.ExecOne)
	default:
		kind.statements(&e, attempt, w.Exec)
	}
}

type observer struct{ c *child }

func (o observer) Held(_ string, d time.Duration)   { o.c.sample(&o.c.summary.Holds, d) }
func (o observer) Committed(int, time.Duration)     { o.c.committed() }
func (observer) Requested(string, int, int)         {}
func (observer) Waited(string, time.Duration)       {}
func (observer) TimedOut(string, lock.TimeoutCause) {}
func (observer) Handled(string, time.Duration)      {}

// timedDriver sees which events a commit holds, which an Observer does not.
type timedDriver struct {
	store.Driver
	c    *child
	sent sync.Map // by key: an entity with a handler has one event under way
}

func (d *timedDriver) Commit(ctx context.Context, changes []*store.Change, held func(store.Times)) error {
	err := d.Driver.Commit(ctx, changes, held)
	for _, change := range changes {
		if change.Result != store.Committed || len(change.Ops) == 0 {
			continue
		}
		if sent, ok := d.sent.LoadAndDelete(change.Key); ok {
			d.c.timeSince(sent.(int64))
		}
	}
	return err
}

// gatedSource delivers nothing until the child is released.
type gatedSource struct {
	stream.Source
	c *child
}

func (s gatedSource) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	return s.Source.Run(ctx, topics, gatedSink{sink, s.c})
}

type gatedSink struct {
	stream.Sink
	c *child
}

func (s gatedSink) Assign(ctx context.Context, start map[stream.Partition]stream.Checkpoint) (stream.Assignment, error) {
	a, err := s.Sink.Assign(ctx, start)
	if err != nil {
		return nil, err
	}
	// Waiting here keeps the source from reading ahead before the run.
	if s.c.assigned(len(start)); len(start) == s.c.Share {
		<-s.c.released
	}
	return gatedAssignment{a, s.c}, nil
}

type gatedAssignment struct {
	stream.Assignment
	c *child
}

func (a gatedAssignment) Deliver(ctx context.Context, b stream.Batch) error {
	if err := a.c.awaitRelease(ctx); err != nil {
		return err
	}
	if len(b.Records) > 0 {
		a.c.received()
	}
	return a.Assignment.Deliver(ctx, b)
}
