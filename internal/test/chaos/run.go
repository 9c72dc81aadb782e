package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
)

const members = 3

type settings struct {
	events, faults int
	seed           uint64
	patience       time.Duration
}

type report struct {
	verdict
	seed   uint64
	events int
	faults map[fault]int
	took   time.Duration
}

func (r report) String() string {
	var b strings.Builder
	total := 0
	for _, f := range slices.Sorted(maps.Keys(r.faults)) {
		fmt.Fprintf(&b, "%4d  %s\n", r.faults[f], f)
		total += r.faults[f]
	}
	fmt.Fprintf(&b, "seed %d: %d events and %d faults in %v\n", r.seed, r.events, total, r.took.Round(time.Second))
	fmt.Fprintf(&b, "lost %d, repeated %d, reordered %d, illegal %d, stuck %d\n",
		r.lost, r.repeated, r.reordered, r.illegal, r.stuck)
	return b.String()
}

// trial is one run. Its events are cut into equal shares, with a burst of faults
// after each but the last. A burst waits until much of its share is written, lets
// the next share be sent, and strikes on seeing a new row, so that it meets events
// in flight.
type trial struct {
	*cluster
	settings
	log              *log.Logger
	random           *rand.Rand
	workload         workload
	broker, database target
	members          []target
	bursts           [][]fault
	struck           map[fault]int
	// allowed carries one token for each share that may be sent.
	allowed chan struct{}
}

var errStalled = errors.New("nothing was written for too long")

func run(ctx context.Context, s settings, logger *log.Logger) (r report, err error) {
	began := time.Now()
	logger.Printf("seed %d: starting servers", s.seed)
	c, err := startCluster(ctx)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	t := &trial{cluster: c, settings: s, log: logger, random: rand.New(rand.NewPCG(s.seed, 1)),
		workload: newWorkload(s.seed, s.events), struck: map[fault]int{},
		broker: newTarget(c.kafka.Process), database: newTarget(c.postgres.Process)}
	for i := range members {
		p, err := c.startMember(memberSpec{Index: i, Seed: s.seed, Moody: true})
		if err != nil {
			return r, err
		}
		t.members = append(t.members, newTarget(p))
	}
	stalled := t.play(ctx)
	if stalled != nil && !errors.Is(stalled, errStalled) {
		return r, stalled
	}
	for _, m := range t.members {
		if err := errors.Join(m.alive(), m.Stop()); err != nil {
			return r, err
		}
	}
	logger.Print("checking")
	v, err := check(ctx, c.db, t.workload)
	if v != (verdict{}) || stalled != nil {
		for _, m := range t.members {
			logger.Print(m.Log())
		}
	}
	if v == (verdict{}) {
		err = errors.Join(err, stalled) // every event has its row, yet offsets or parked events were left
	}
	return report{v, s.seed, t.workload.events(), t.struck, time.Since(began)}, err
}

// play sends every event, injects every fault and waits for the consumers.
func (t *trial) play(ctx context.Context) error {
	t.bursts = deal(t.faults, t.random)
	t.allowed = make(chan struct{}, len(t.bursts)+1)
	t.allowed <- struct{}{}
	group, playing := errgroup.WithContext(ctx)
	group.Go(func() error { return t.produce(playing) })
	group.Go(func() error { return t.inject(playing, group) })
	if err := group.Wait(); err != nil {
		return err
	}
	t.log.Print("all events are sent and all faults healed")
	return t.settle(ctx)
}

// shares returns the number of events in the first n shares.
func (t *trial) shares(n int) int { return n * t.workload.events() / (len(t.bursts) + 1) }

func (t *trial) produce(ctx context.Context) error {
	var share []stream.Record
	send := func() error {
		defer func() { share = share[:0] }()
		select {
		case <-t.allowed:
			return t.publish(ctx, slices.Values(share))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	sent := 0
	for begun, r := range t.workload.records() {
		for ; begun > t.shares(sent+1); sent++ {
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
		due := (t.shares(i) + t.shares(i+1)) / 2
		if err := t.await(ctx, func(written int) bool { return written >= due }); err != nil {
			return err
		}
		first, blows := t.random.IntN(members), make([]blow, len(burst))
		for j, f := range burst {
			blows[j] = t.prepare(f, t.members[(first+j)%members])
			if err := blows[j].aim(ctx); err != nil {
				return err
			}
		}
		// The wait for the targets may have let the consumers run dry.
		before := t.written(ctx)
		t.allowed <- struct{}{}
		if err := t.await(ctx, func(written int) bool { return written > before }); err != nil {
			return err
		}
		for j, f := range burst {
			t.log.Printf("after %d events: %s", due, f)
			t.struck[f]++
			group.Go(func() error { return blows[j].land(ctx) })
		}
	}
	return nil
}

// settle waits until the consumers have nothing left to read or to retry.
func (t *trial) settle(ctx context.Context) error {
	source, err := kafkaio.NewSource(t.client)
	if err != nil {
		return err
	}
	return t.await(ctx, func(written int) bool {
		if written < t.workload.events() {
			return false
		}
		ends, err := source.Ends(ctx, door.Topics)
		records := 0
		for _, end := range ends {
			records += int(end)
		}
		return err == nil && t.count(ctx, "SELECT sum(pos)::bigint FROM inorder_checkpoints") == records &&
			t.count(ctx, "SELECT count(*) FROM inorder_waits") == 0
	})
}

// await polls until done, or until a consumer has died or patience runs out.
func (t *trial) await(ctx context.Context, done func(written int) bool) error {
	for most, since := 0, time.Now(); time.Since(since) < t.patience; {
		written := t.written(ctx)
		if done(written) {
			return nil
		}
		if written > most {
			most, since = written, time.Now()
		}
		if err := errors.Join(t.membersAlive(), sleep(ctx, 50*time.Millisecond)); err != nil {
			return err
		}
	}
	return errStalled
}

func (t *trial) membersAlive() (err error) {
	for _, m := range t.members {
		if m.turn.TryAcquire(1) {
			err = errors.Join(err, m.alive())
			m.turn.Release(1)
		}
	}
	return err
}
