package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

// memberEnv holds a memberSpec as JSON, and makes this program a consumer.
const memberEnv = "INORDER_CHAOS_MEMBER"

type memberSpec struct {
	Index    int
	Database string
	Brokers  []string
	Seed     uint64
	// Trial makes some handlers fail, take long or emit, and adds a relay, a
	// consumer of what it publishes, and one of orders and tickets.
	Trial  bool
	Bug    bug
	Retain time.Duration
	// upgraded renames parts of the order, and adds the ledger.
	upgraded bool
}

// becomeMember does not return in a process that was started as a consumer.
func becomeMember() {
	text := os.Getenv(memberEnv)
	if text == "" {
		return
	}
	var m memberSpec
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		log.Fatal(err)
	}
	_, err := os.Stat(upgradeFile)
	m.upgraded = err == nil
	hangUpOnRequest(m.Brokers)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var parts sync.WaitGroup
	parts.Go(func() { m.supervise(ctx, m.consumeDoors) })
	if m.Trial {
		parts.Go(func() { m.supervise(ctx, m.relay) })
		parts.Go(func() { m.supervise(ctx, m.consumeTallies) })
		parts.Go(func() { m.supervise(ctx, m.consumeOrders) })
	}
	parts.Wait()
	stop()
	os.Exit(0)
}

// part is something that a member runs, with default settings. It reports whether
// it got under way, after which no outage may end it.
type part func(context.Context, consumer.Store) (started bool, err error)

func (m memberSpec) supervise(ctx context.Context, run part) {
	for ctx.Err() == nil {
		started := false
		store, closePool, err := m.openStore(ctx)
		if err == nil {
			started, err = run(ctx, store)
			closePool()
		}
		if started && err != nil {
			log.Fatal(err)
		} else if err != nil {
			log.Print("starting again: ", err) // a server is down, as a supervisor would find
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// openStore has the last member reach Postgres through database/sql.
func (m memberSpec) openStore(ctx context.Context) (_ consumer.Store, closePool func(), err error) {
	if m.Index < members-1 || testenv.IsMySQL(m.Database) {
		return testenv.OpenStore(ctx, m.Database)
	}
	db, err := sql.Open("pgx", m.Database)
	if err != nil {
		return nil, nil, err
	}
	store, err := pgstore.NewSQL(ctx, db)
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return store, func() { _ = db.Close() }, nil
}

func (m memberSpec) consumeDoors(ctx context.Context, store consumer.Store) (bool, error) {
	return m.consume(ctx, store, []config.Machine{door}, func(c *consumer.Consumer) {
		for _, t := range door.Transitions {
			if m.Trial && t.Event != "knock" {
				c.HandlePure(door.Name, t.Event, m.handle)
			} else {
				c.Handle(door.Name, t.Event, m.handle)
			}
		}
		c.OnReject(door.Name, func(_ context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
			_, err := m.record(e, true, w)
			return err
		})
	})
}

func (m memberSpec) relay(ctx context.Context, store consumer.Store) (bool, error) {
	publisher, err := kafkaio.NewPublisher(config.Kafka{Brokers: m.Brokers})
	if err != nil {
		return false, err
	}
	defer publisher.Close()
	cfg := outbox.Config{Store: store, Publisher: publisher}
	if m.Bug == earlyRelay {
		cfg.StandbyWait = -1
	}
	relay, err := outbox.NewRelay(cfg)
	if err != nil {
		return false, err
	}
	return true, relay.Run(ctx)
}

func (m memberSpec) consumeTallies(ctx context.Context, store consumer.Store) (bool, error) {
	return m.consume(ctx, store, []config.Machine{tally}, func(c *consumer.Consumer) {
		c.HandlePure(tally.Name, "count", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			var key int
			var from event
			_, err := fmt.Sscan(e.Key+" "+string(e.Payload), &key, &from.entity, &from.seq)
			w.Exec(insertReceipt, key, int64(e.Seq), from.entity, from.seq)
			return err
		})
	})
}

// consume runs machines in a group that is named after the first.
func (m memberSpec) consume(ctx context.Context, store consumer.Store, machines []config.Machine, register func(*consumer.Consumer)) (started bool, err error) {
	source := &watchedSource{bug: m.Bug, readTo: map[stream.Partition]stream.Offset{}}
	if source.Source, err = kafkaio.NewSource(config.Kafka{Brokers: m.Brokers, Group: machines[0].Name}); err != nil {
		return false, err
	}
	c, err := consumer.New(consumer.Config{Machines: machines, Source: source, Store: store})
	if err != nil {
		return false, err
	}
	register(c)
	err = c.Run(ctx)
	return source.joined, err
}

// watchedSource notes that it was given partitions.
type watchedSource struct {
	*kafkaio.Source
	stream.Sink
	joined bool
	bug    bug
	readTo map[stream.Partition]stream.Offset // before their logs were truncated
}

func (s *watchedSource) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	s.Sink = sink
	return s.Source.Run(ctx, topics, s)
}

func (s *watchedSource) Truncated(ctx context.Context, t stream.Truncation) error {
	s.readTo[t.Partition] = t.From
	if sink, ok := s.Sink.(stream.TruncationSink); ok {
		return sink.Truncated(ctx, t)
	}
	return nil
}

func (s *watchedSource) Assign(ctx context.Context, start map[stream.Partition]stream.Checkpoint) (stream.Assignment, error) {
	s.joined = true
	a, err := s.Sink.Assign(ctx, start)
	if err == nil && s.bug == skipRewritten {
		a = skipping{a, maps.Clone(s.readTo)}
	}
	return a, err
}

func (m memberSpec) record(e consumer.Event, rejected bool, w *consumer.Write) (event, error) {
	entity, err := strconv.Atoi(e.Key)
	id := event{entity, int(e.Seq)}
	w.Exec(insertEffect, entity, int64(e.Seq), e.Type, e.From, e.To, rejected, m.Index)
	if m.Trial && id.emits() {
		w.Emit(outboxTopic, strconv.Itoa(id.tally()), consumer.Message{Type: "count", Payload: fmt.Append(nil, id.entity, id.seq)})
	}
	return id, err
}

// handle stages its row before it fails, so a failure that leaked would show as
// a repeat.
func (m memberSpec) handle(_ context.Context, e consumer.Event, w *consumer.Write) error {
	id, err := m.record(e, false, w)
	if err != nil || !m.Trial {
		return err
	}
	switch roll := (workload{seed: m.Seed}).roll(id, forHandler) % 20_000; {
	case roll < 1:
		time.Sleep(1500 * time.Millisecond)
	case roll < 20:
		time.Sleep(50 * time.Millisecond)
	case roll < 60 && e.Attempt <= 2:
		return errors.New("a planned failure")
	case roll == 60 && e.Attempt == 1:
		panic("a planned panic")
	case roll == 61 && e.Attempt == 1:
		w.Exec("SELECT 1 / $1::int", 0)
	}
	return nil
}
