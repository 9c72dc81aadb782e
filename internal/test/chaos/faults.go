package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/internal/test/testenv"
)

type fault string

const (
	cutDatabase     fault = "cut database connections"
	cutBroker       fault = "cut broker connections"
	killMember      fault = "kill -9 a consumer"
	freezeMember    fault = "SIGSTOP a consumer past its session"
	pauseMember     fault = "SIGSTOP a consumer briefly"
	restartMember   fault = "restart a consumer"
	crashBroker     fault = "kill -9 the broker"
	crashDatabase   fault = "kill -9 the database"
	restartDatabase fault = "restart the database"
)

// pastSession is longer than the group waits for a silent member, and than the
// database lets a transaction idle.
const pastSession = 11 * time.Second

// deck is 20 faults, in bursts whose faults strike together. The long ones
// overlap so that most of a run's time is left for events to flow.
var deck = [][]fault{
	{cutDatabase}, {cutBroker}, {killMember, freezeMember}, {crashBroker, crashDatabase, killMember},
	{restartMember}, {restartDatabase}, {pauseMember},
	{cutDatabase}, {cutBroker}, {pauseMember}, {cutDatabase}, {cutBroker},
	{cutDatabase}, {pauseMember}, {cutDatabase, cutBroker}, {cutDatabase},
}

// deal returns bursts of n faults in all, each pass through the deck shuffled.
func deal(n int, random *rand.Rand) (bursts [][]fault) {
	for n > 0 {
		var hand [][]fault
		for _, burst := range deck {
			if burst = burst[:min(len(burst), n)]; len(burst) > 0 {
				hand, n = append(hand, burst), n-len(burst)
			}
		}
		random.Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
		bursts = append(bursts, hand...)
	}
	return bursts
}

// target is a process that suffers one fault at a time.
type target struct {
	*testenv.Process
	turn *semaphore.Weighted
}

func newTarget(p *testenv.Process) target { return target{p, semaphore.NewWeighted(1)} }

// alive must be called in the target's turn.
func (t target) alive() error {
	select {
	case <-t.Exited():
		return fmt.Errorf("a process ended by itself; %s", t.Log())
	default:
		return nil
	}
}

// blow is a fault made ready: what it does, what undoes it after how long, and
// the targets that no other fault may touch meanwhile.
type blow struct {
	strike, heal func() error
	lasts        time.Duration
	targets      []target
}

func (t *trial) prepare(f fault, member target) blow {
	brief := time.Duration(t.random.Int64N(int64(time.Second)))
	switch f {
	case cutDatabase:
		return cut(t.dbProxy, brief/5)
	case cutBroker:
		return cut(t.brokerProxy, brief/5)
	case killMember:
		return blow{member.Kill, member.Start, pastSession - brief, []target{member}}
	case freezeMember: // a broker's restart would renew the session
		return blow{member.Freeze, member.Thaw, pastSession + brief, []target{member, t.broker}}
	case pauseMember:
		return blow{member.Freeze, member.Thaw, brief, []target{member}}
	case restartMember:
		return blow{member.Stop, member.Start, brief, []target{member}}
	case crashBroker:
		return blow{t.broker.Kill, t.broker.Start, 0, []target{t.broker}}
	case crashDatabase:
		return blow{t.database.Kill, t.database.Start, brief, []target{t.database}}
	default:
		return blow{t.database.Stop, t.database.Start, 0, []target{t.database}}
	}
}

func cut(p *testenv.Proxy, lasts time.Duration) blow {
	return blow{func() error { p.Refuse(); return nil }, func() error { p.Resume(); return nil }, lasts, nil}
}

// aim waits for the targets' turns.
func (b blow) aim(ctx context.Context) error {
	for _, t := range b.targets {
		if err := t.turn.Acquire(ctx, 1); err != nil {
			return err
		}
		if err := t.alive(); err != nil {
			return err
		}
	}
	return nil
}

// land follows aim, and ends the turns.
func (b blow) land(ctx context.Context) error {
	for _, t := range b.targets {
		defer t.turn.Release(1)
	}
	if err := b.strike(); err != nil {
		return err
	}
	return errors.Join(sleep(ctx, b.lasts), b.heal())
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
