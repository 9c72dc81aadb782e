package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/test/testenv"
)

type fault string

const (
	cutDatabase     fault = "cut database connections"
	cutBrokers      fault = "cut a consumer's broker connections"
	killMember      fault = "kill -9 a consumer"
	freezeMember    fault = "SIGSTOP a consumer past its session"
	pauseMember     fault = "SIGSTOP a consumer briefly"
	restartMember   fault = "restart a consumer"
	killLeader      fault = "kill -9 a leader"
	electUnclean    fault = "elect a leader that lacks records"
	crashDatabase   fault = "kill -9 the database"
	restartDatabase fault = "restart the database"
	failOver        fault = "fail over to a standby that lacks commits"
)

// pastSession is longer than the group waits for a silent member, and than the
// database lets a transaction idle.
const pastSession = 11 * time.Second

// cycle is 20 faults, in bursts whose faults strike together. The long ones
// overlap so that most of a run's time is left for events to flow.
var cycle = [][]fault{
	{cutDatabase, cutBrokers}, {killMember, freezeMember}, {failOver}, {electUnclean}, {killLeader, crashDatabase},
	{restartMember}, {restartDatabase}, {pauseMember}, {failOver}, {killLeader, killMember},
	{cutDatabase}, {cutBrokers}, {pauseMember}, {cutDatabase}, {cutBrokers}, {cutDatabase},
}

// plan returns bursts of n faults in all, each pass through the cycle shuffled.
func plan(n int, random *rand.Rand) (bursts [][]fault) {
	for n > 0 {
		var pass [][]fault
		for _, burst := range cycle {
			if burst = burst[:min(len(burst), n)]; len(burst) > 0 {
				pass, n = append(pass, burst), n-len(burst)
			}
		}
		random.Shuffle(len(pass), func(i, j int) { pass[i], pass[j] = pass[j], pass[i] })
		bursts = append(bursts, pass...)
	}
	return bursts
}

// target is a group of processes that suffers one fault at a time.
type target struct {
	processes func() []*testenv.Process
	lock      *semaphore.Weighted
}

func newTarget(processes func() []*testenv.Process) target {
	return target{processes, semaphore.NewWeighted(1)}
}

// alive must be called with the target locked.
func (t target) alive() error {
	for _, p := range t.processes() {
		select {
		case <-p.Exited():
			return fmt.Errorf("a process ended by itself; %s", p.Log())
		default:
		}
	}
	return nil
}

// action is how a fault is carried out.
type action struct {
	// targets are those that no other fault may touch meanwhile.
	targets []target
	// before, if set, runs before the burst's events are sent.
	before func() error
	// steps run in order, once those events flow.
	steps []func() error
}

// actionFor is given the function that lets the rest of the burst's events be
// sent. Only electUnclean calls it.
func (t *trial) actionFor(ctx context.Context, f fault, index int, sendRest func() error) action {
	brief, broker := time.Duration(t.random.Int64N(int64(time.Second))), t.random.IntN(brokers)
	wait := func(d time.Duration) func() error { return func() error { return sleep(ctx, d) } }
	on := func(first target, steps ...func() error) action {
		return action{targets: []target{first}, steps: steps}
	}
	primary := func(do func(*testenv.Process) error) func() error {
		return func() error { return do(t.databaseProcesses()[0]) }
	}
	member := t.members[index]
	p := member.processes()[0]
	switch f {
	case cutDatabase:
		return action{steps: []func() error{always(t.front.Refuse), wait(brief / 5), always(t.front.Resume)}}
	case cutBrokers:
		return on(member, func() error { return askToHangUp(p.PID()) })
	case killMember:
		return on(member, p.Kill, wait(pastSession-brief), p.Start)
	case freezeMember:
		a := on(member, p.Freeze, wait(pastSession+brief), p.Thaw)
		a.targets = append(a.targets, t.allBrokers) // a new coordinator would renew the session
		return a
	case pauseMember:
		return on(member, p.Freeze, wait(brief), p.Thaw)
	case restartMember:
		return on(member, p.Stop, wait(brief), p.Start)
	case killLeader:
		return on(t.allBrokers, func() error { return t.killLeader(broker) }, t.healBrokers)
	case electUnclean: // new events take the offsets of the lost ones, which come again only later
		a := on(t.allBrokers, wait(brief/2), t.kafka.Nodes[broker].Kill, func() error { return t.electFollower(broker) },
			sendRest, t.healBrokers, func() error { return t.producer.resend(ctx) })
		a.before = func() error { return t.isolate(broker) }
		return a
	case crashDatabase:
		return on(t.databases, primary((*testenv.Process).Kill), wait(brief), primary((*testenv.Process).Start))
	case restartDatabase:
		return on(t.databases, primary((*testenv.Process).Stop), primary((*testenv.Process).Start))
	default:
		cutOff := [...]func(){t.postgres.Replication.Stall, t.postgres.Replication.Refuse}[t.random.IntN(2)]
		a := on(t.databases, always(cutOff), wait(time.Second+brief), t.postgres.Failover, func() error { return t.addStandby(ctx) })
		a.before = t.postgres.AwaitStandby
		return a
	}
}

func always(f func()) func() error { return func() error { f(); return nil } }

// prepare waits for the targets, which stay locked until run has ended.
func (a action) prepare(ctx context.Context) error {
	for _, t := range a.targets {
		if err := t.lock.Acquire(ctx, 1); err != nil {
			return err
		}
		if err := t.alive(); err != nil {
			return err
		}
	}
	if a.before != nil {
		return a.before()
	}
	return nil
}

func (a action) run() error {
	for _, t := range a.targets {
		defer t.lock.Release(1)
	}
	for _, step := range a.steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	delay.For(ctx, d)
	return context.Cause(ctx)
}
