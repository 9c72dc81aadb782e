package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/inorder/inorder/internal/pipeline"
	"github.com/inorder/inorder/internal/store"
)

// Run consumes until ctx ends, or until a finite source is exhausted and all
// that is due has been done. It then lets running handlers finish, commits
// them, and returns nil. An error means that someone must act. No goroutine
// outlives Run, so a handler that ignores its context delays the return.
//
// Run may be called again once it has returned.
func (c *Consumer) Run(ctx context.Context) error {
	if err := c.claimRun(); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	defer c.releaseRun()
	cfg := pipeline.Config{
		Source: c.cfg.Source, Store: store.DriverOf(c.cfg.Store), Logger: c.cfg.Logger, Observer: c.cfg.Observer,
		Concurrency: c.cfg.Concurrency, HandlerTimeout: c.cfg.HandlerTimeout, RetryMin: c.cfg.RetryMin, RetryMax: c.cfg.RetryMax,
		StopTimeout: c.cfg.StopTimeout, MaxMemory: c.cfg.MaxMemory, Now: c.cfg.Now, NoTimers: c.cfg.NoTimers,
		Report: func(f pipeline.Flow) { c.flow.Store(new(Flow(f))) },
	}
	for _, m := range c.machines {
		cfg.Machines = append(cfg.Machines, m.forRun(c.wrappers, c.cfg.Registry, c.cfg.Logger))
	}
	if err := pipeline.Run(ctx, cfg); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

func (c *Consumer) claimRun() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running {
		return errors.New("it is already running")
	}
	err := errors.Join(c.mistakes...)
	c.running = err == nil
	return err
}

func (c *Consumer) releaseRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = false
}
