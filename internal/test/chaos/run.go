package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	members   = 3
	pollEvery = 50 * time.Millisecond
)

type settings struct {
	events, faults int
	seed           uint64
	patience       time.Duration
	bug            bug
	onMySQL        bool
}

// trial is one run. Its events are cut into equal shares, with a burst of faults
// after each but the last. A burst waits until much of its share is written, lets
// the next share be sent, and strikes on seeing a new row, so that it meets events
// in flight. A share is sent in halves, so that a fault can come between them.
type trial struct {
	*cluster
	settings
	log                   *log.Logger
	random                *rand.Rand
	workload              workload
	observer              *observer
	producer              *producer
	allBrokers, databases target
	members               []target
	bursts                [][]fault
	struck                map[fault]int
	// allowed carries one token for each half share that may be sent.
	allowed chan struct{}
	// orderRounds carries one for each round of orders, likewise.
	orderRounds chan struct{}
	sendings    map[orderEvent]sending
}

var errStalled = errors.New("nothing was written for too long")

func run(ctx context.Context, s settings, logger *log.Logger) (r report, err error) {
	began := time.Now()
	logger.Printf("seed %d: starting servers", s.seed)
	c, err := startCluster(ctx, s.onMySQL)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	t, err := newTrial(c, s, logger)
	if err != nil {
		return r, err
	}
	stalled := t.play(ctx)
	if stalled != nil && !errors.Is(stalled, errStalled) {
		return r, stalled
	}
	for _, m := range t.members {
		if err := errors.Join(m.alive(), m.processes()[0].Stop()); err != nil {
			return r, err
		}
	}
	logger.Print("checking")
	v, err := check(ctx, c.db, t.workload)
	if err == nil {
		v.orders, err = checkOrders(ctx, c.db, t.workload, t.sendings)
	}
	expired := t.count(ctx, "SELECT count(*) FROM orders WHERE kind = 'expire'")
	if v != (verdict{}) || stalled != nil {
		for _, m := range t.members {
			logger.Print(m.processes()[0].Log())
		}
	}
	if v == (verdict{}) {
		err = errors.Join(err, stalled) // everything has its row, yet offsets or parked events were left
	}
	return report{v, t.workload, t.producer.resent, expired, t.struck, time.Since(began)}, err
}

// newTrial starts the consumers.
func newTrial(c *cluster, s settings, logger *log.Logger) (*trial, error) {
	t := &trial{cluster: c, settings: s, log: logger, random: rand.New(rand.NewPCG(s.seed, 1)),
		workload: newWorkload(s.seed, s.events), observer: &observer{c.brokers}, struck: map[fault]int{}}
	t.producer = newProducer(&c.servers, t.observer, t.workload)
	t.allBrokers = newTarget(func() (all []*testenv.Process) {
		for _, node := range c.kafka.Nodes {
			all = append(all, node.Process)
		}
		return all
	})
	t.databases = newTarget(c.databaseProcesses)
	for i := range members {
		p, err := c.startMember(memberSpec{Index: i, Seed: s.seed, Trial: true, Bug: s.bug})
		if err != nil {
			return nil, err
		}
		t.members = append(t.members, newTarget(func() []*testenv.Process { return []*testenv.Process{p} }))
	}
	return t, nil
}

// play sends every event, injects every fault and waits for the consumers.
func (t *trial) play(ctx context.Context) error {
	t.bursts = plan(t.faults, t.random)
	for i, burst := range t.bursts {
		if t.onMySQL && slices.Contains(burst, failOver) { // it has no standby
			t.bursts[i] = []fault{crashDatabase}
		}
	}
	t.allowed = make(chan struct{}, 2*(len(t.bursts)+1))
	t.orderRounds, t.sendings = make(chan struct{}, cap(t.allowed)), map[orderEvent]sending{}
	t.allow()
	t.allow()
	group, playing := errgroup.WithContext(ctx)
	group.Go(func() error { return t.produce(playing) })
	group.Go(func() error { return t.sendOrders(playing) })
	group.Go(func() error { return t.inject(playing, group) })
	if err := group.Wait(); err != nil {
		return err
	}
	t.log.Print("all events are sent and all faults healed")
	return t.settle(ctx)
}

func (t *trial) allow() {
	t.allowed <- struct{}{}
	t.orderRounds <- struct{}{}
}

// halves returns the number of events in the first n half shares.
func (t *trial) halves(n int) int { return n * t.workload.events() / cap(t.allowed) }

func (t *trial) produce(ctx context.Context) error {
	var share []stream.Record
	send := func() error {
		defer func() { share = share[:0] }()
		select {
		case <-t.allowed:
			return t.producer.send(ctx, share)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	sent := 0
	for begun, r := range t.workload.records() {
		for ; begun > t.halves(sent+1); sent++ {
			if err := send(); err != nil {
				return err
			}
		}
		share = append(share, r)
	}
	return send()
}

func (t *trial) inject(ctx context.Context, group *errgroup.Group) error {
	for i, burst := range t.bursts {
		// Half a share short, since late events hold back a few that were sent.
		due := t.halves(2*i + 1)
		if err := t.await(ctx, func(written int) bool { return written >= due }); err != nil {
			return err
		}
		first, actions := t.random.IntN(members), make([]action, len(burst))
		for j, f := range burst {
			actions[j] = t.actionFor(ctx, f, (first+j)%members, always(t.allow))
			if err := actions[j].prepare(ctx); err != nil {
				return err
			}
		}
		// The wait for the targets may have let the consumers run dry.
		before := t.written(ctx, "effects")
		if t.allow(); !slices.Contains(burst, electUnclean) {
			t.allow()
		}
		err := t.await(ctx, func(written int) bool {
			if written >= 0 {
				before = min(before, written) // a failover takes rows back
			}
			return written > before
		})
		if err != nil {
			return err
		}
		for j, f := range burst {
			t.log.Printf("after %d events: %s", due, f)
			t.struck[f]++
			group.Go(actions[j].run)
		}
	}
	return nil
}

// settle waits until the consumers have nothing left to read or to retry.
func (t *trial) settle(ctx context.Context) error {
	store, closePool, err := testenv.OpenStore(ctx, t.database)
	if err != nil {
		return err
	}
	defer closePool()
	done := func(machine config.Machine, table string, rows int) bool {
		operator, err := admin.New(store, machine)
		if err != nil || t.written(ctx, table) < rows || !t.observer.caughtUp(ctx, machine.Name, machine.Topics) {
			return false
		}
		backlog, err := operator.Backlog(ctx)
		return err == nil && backlog.Parked == 0 && t.count(ctx, "SELECT count(*) FROM "+table) >= rows
	}
	return t.await(ctx, func(int) bool {
		return done(door, "effects", t.workload.events()) && t.count(ctx, "SELECT count(*) FROM inorder_outbox") == 0 &&
			done(tally, "receipts", t.workload.messages()) && done(order, "orders", len(t.sendings)) &&
			t.count(ctx, "SELECT count(DISTINCT entity) FROM orders WHERE to_state IN ('shipped', 'expired')") == t.workload.orders()
	})
}

// await polls until done, or until a consumer has died or patience runs out.
func (t *trial) await(ctx context.Context, done func(written int) bool) error {
	for most, since := 0, time.Now(); time.Since(since) < t.patience; {
		written := t.written(ctx, "effects")
		if done(written) {
			return nil
		}
		if all := written + t.written(ctx, "receipts") + t.written(ctx, "orders"); all > most {
			most, since = all, time.Now()
		}
		if err := errors.Join(t.membersAlive(), sleep(ctx, pollEvery)); err != nil {
			return err
		}
	}
	return errStalled
}

func (t *trial) membersAlive() (err error) {
	for _, m := range t.members {
		if m.lock.TryAcquire(1) {
			err = errors.Join(err, m.alive())
			m.lock.Release(1)
		}
	}
	return err
}
