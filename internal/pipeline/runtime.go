package pipeline

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Runtime is the only way by which the pipeline starts a goroutine, blocks, or
// throws dice, so that a simulation can repeat a run exactly. No mutex is held
// while waiting.
type Runtime interface {
	Go(func())
	// Wait reports whether it received from signal, or saw it closed, before ctx
	// ended and before a limit other than 0 had passed. signal may be nil.
	Wait(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool
	Random() int64
}

type runtimeKey struct{}

// WithRuntime has Run use rt in place of Go's own.
func WithRuntime(ctx context.Context, rt Runtime) context.Context {
	return context.WithValue(ctx, runtimeKey{}, rt)
}

func runtimeOf(ctx context.Context) Runtime {
	if rt, ok := ctx.Value(runtimeKey{}).(Runtime); ok {
		return rt
	}
	return goRuntime{}
}

type goRuntime struct{}

func (goRuntime) Go(fn func()) { go fn() }

func (goRuntime) Random() int64 { return rand.Int64() }

func (goRuntime) Wait(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	var passed <-chan time.Time
	if limit != 0 {
		passed = time.After(limit)
	}
	select {
	case <-signal:
		return true
	case <-passed:
	case <-ctx.Done():
	}
	return false
}

// sleep reports whether ctx is still live after d.
func sleep(ctx context.Context, rt Runtime, d time.Duration) bool {
	rt.Wait(ctx, nil, max(d, 1))
	return ctx.Err() == nil
}

// notify leaves a signal in a channel that has room for one.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// gate lets one goroutine through at a time.
type gate chan struct{}

func newGate() gate {
	g := make(gate, 1)
	g.leave()
	return g
}

func (g gate) enter(ctx context.Context, rt Runtime) bool { return rt.Wait(ctx, g, 0) }

func (g gate) leave() { notify(g) }

// group is goroutines that one other can wait for.
type group struct {
	rt      Runtime
	mu      sync.Mutex
	running int
	ended   chan struct{}
}

func newGroup(rt Runtime) *group { return &group{rt: rt, ended: make(chan struct{}, 1)} }

func (g *group) start(fn func()) {
	g.add(1)
	g.rt.Go(func() {
		defer g.add(-1)
		fn()
	})
}

func (g *group) add(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running += n; g.running == 0 && n < 0 {
		notify(g.ended)
	}
	return g.running
}

func (g *group) wait() {
	for g.add(0) > 0 {
		g.rt.Wait(context.Background(), g.ended, 0)
	}
}
