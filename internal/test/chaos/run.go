package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	members   = 3
	pollEvery = 50 * time.Millisecond
)

type settings struct {
	events, rebuilds int
	bursts           [][]fault
	seed             uint64
	patience         time.Duration
	bug              bug
	onMySQL          bool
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
	struck                map[fault]int
	// allowed carries one token for each half share that may be sent.
	allowed chan struct{}
	// orderRounds carries one for each round of orders, likewise.
	orderRounds chan struct{}
	roundsBegun atomic.Int32
	sendings    map[orderEvent]sending
	idempotent  *kgo.Client

	upgraded atomic.Bool
	// admins has one for each machine, by its name.
	admins      map[string]*admin.Admin
	orderSource stream.Source
	// rebuilding and trouble are what the operator last saw.
	rebuilding     atomic.Bool
	trouble        error
	struckRebuilds int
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
	store, closePool, err := testenv.OpenStore(ctx, c.database)
	if err != nil {
		return r, err
	}
	defer closePool()
	t, err := newTrial(c, store, s, logger)
	if err != nil {
		return r, err
	}
	defer t.idempotent.Close()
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
	r, err = t.report(ctx)
	if r.took = time.Since(began); r.failure() != nil || stalled != nil {
		for _, m := range t.members {
			logger.Print(m.processes()[0].Log())
		}
	}
	if r.failure() == nil {
		err = errors.Join(err, stalled) // everything has its row, yet offsets or parked events were left
	} else if stalled != nil {
		logger.Print(stalled)
	}
	return r, err
}

// newTrial starts the consumers.
func newTrial(c *cluster, store consumer.Store, s settings, logger *log.Logger) (_ *trial, err error) {
	t := &trial{cluster: c, settings: s, log: logger, random: rand.New(rand.NewPCG(s.seed, 1)),
		workload: newWorkload(s.seed, s.events), observer: &observer{c.brokers}, struck: map[fault]int{}, admins: map[string]*admin.Admin{}}
	for _, m := range []config.Machine{door, tally, renamedOrder, ledger, ticket(retainFor(s.bursts))} {
		if t.admins[m.Name], err = admin.New(store, m); err != nil {
			return nil, err
		}
	}
	if t.orderSource, err = kafkaio.NewSource(config.Kafka{Brokers: c.brokers, Group: order.Name}); err != nil {
		return nil, err
	}
	t.producer = newProducer(&c.servers, t.observer, t.workload)
	t.allBrokers = newTarget(func() (all []*testenv.Process) {
		for _, node := range c.kafka.Nodes {
			all = append(all, node.Process)
		}
		return all
	})
	t.databases = newTarget(c.databaseProcesses)
	for i := range members {
		p, err := c.startMember(memberSpec{Index: i, Seed: s.seed, Trial: true, Bug: s.bug, Retain: retainFor(s.bursts)})
		if err != nil {
			return nil, err
		}
		t.members = append(t.members, newTarget(func() []*testenv.Process { return []*testenv.Process{p} }))
	}
	t.idempotent, err = t.observer.connect(kgo.MetadataMinAge(200*time.Millisecond), kgo.UnknownTopicRetries(-1))
	return t, err
}

// play sends every event, injects every fault and waits for the consumers.
func (t *trial) play(ctx context.Context) error {
	for i, burst := range t.bursts {
		if t.onMySQL && slices.Contains(burst, failOver) { // it has no standby
			t.bursts[i] = []fault{crashDatabase}
		}
	}
	t.allowed = make(chan struct{}, t.rounds())
	t.orderRounds, t.sendings = make(chan struct{}, t.rounds()), map[orderEvent]sending{}
	t.allow()
	t.allow()
	both, operating := errgroup.WithContext(ctx)
	group, playing := errgroup.WithContext(operating)
	group.Go(func() error { return t.produce(playing) })
	group.Go(func() error { return t.sendOrders(playing) })
	group.Go(func() error { return t.upgrade(playing) })
	group.Go(func() error { return t.inject(playing, group) })
	both.Go(group.Wait)
	both.Go(func() (err error) {
		for err == nil && sleep(playing, 2*pollEvery) == nil {
			_, err = t.operate(playing)
		}
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	t.log.Print("all events are sent and all faults healed")
	return t.settle(ctx)
}

func (t *trial) allow() {
	t.allowed <- struct{}{}
	t.orderRounds <- struct{}{}
}

// rounds is the number of half shares.
func (t *trial) rounds() int { return 2 * (len(t.bursts) + 1) }

// halves returns the number of events in the first n half shares.
func (t *trial) halves(n int) int { return n * t.workload.events() / t.rounds() }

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
		if err := t.await(ctx, func() bool { return t.written(ctx, "effects") >= due }); err != nil {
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
		err := t.await(ctx, func() bool {
			written := t.written(ctx, "effects")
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
			if t.struck[f]++; t.rebuilding.Load() {
				t.struckRebuilds++
			}
			group.Go(actions[j].run)
		}
	}
	return nil
}
