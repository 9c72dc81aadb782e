package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/store"
)

// startTimeout bounds the wait for the store as Run starts. Later outages are
// waited out.
const startTimeout = 10 * time.Second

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
	if err := c.bind(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("consumer: %w", err)
	}
	p := newPipeline(ctx, c)
	defer p.stop()
	p.start()

	upkeep, endUpkeep := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	clock := newTimers(p)
	helpers.Go(func() { every(upkeep, checkpointEvery, func() { p.checkpoint(upkeep) }) })
	helpers.Go(func() { clock.run(upkeep) })
	err := p.read(ctx, slices.Sorted(maps.Keys(c.byTopic)))
	endUpkeep()
	helpers.Wait()
	if err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	clock.runDue(ctx)
	return nil
}

func (c *Consumer) claimRun() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running {
		return errors.New("it is already running")
	}
	if err := errors.Join(c.mistakes...); err != nil {
		return err
	}
	c.running = true
	for _, m := range c.machines {
		m.handlers = make(map[string]Handler, len(m.registered))
		for eventType, h := range m.registered {
			for _, wrap := range slices.Backward(c.wrappers) {
				h = wrap(h)
			}
			m.handlers[eventType] = h
		}
		m.entities, m.toLookUp, m.lookups = map[string]*entity{}, queue[*entity]{}, 0
	}
	return nil
}

func (c *Consumer) releaseRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = false
}

func (c *Consumer) bind(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, m := range c.machines {
		m.rules, err = store.Bind(ctx, store.DriverOf(c.cfg.Store), m.Name, m.binding(c.cfg.Source.Group()), m.definition())
		if err != nil {
			return err
		}
	}
	return nil
}

// every calls fn after each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, fn func()) {
	for delay.For(ctx, interval) {
		fn()
	}
}

// backoff returns the wait after some failures: first, doubling up to limit.
func backoff(failures int, first, limit time.Duration) time.Duration {
	for ; failures > 1 && first < limit; failures-- {
		first *= 2
	}
	return min(first, limit)
}

// persist calls try until it succeeds or ctx ends.
func (p *pipeline) persist(ctx context.Context, what string, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			p.log.warn(what+" failed; trying again", "error", err)
		}
		if !delay.For(ctx, backoff(failures, tick, maxPause)) {
			return ctx.Err()
		}
	}
}
