package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
)

// memberEnv holds a memberSpec as JSON, and makes this program a consumer.
const memberEnv = "INORDER_CHAOS_MEMBER"

type memberSpec struct {
	Index    int
	Database string
	Kafka    config.Kafka
	Seed     uint64
	// Moody makes some handlers fail or take long.
	Moody bool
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
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	for ctx.Err() == nil {
		started, err := m.consume(ctx)
		if started && err != nil {
			log.Fatal(err)
		} else if err != nil {
			log.Print("starting again: ", err) // a server is down, as a supervisor would find
			time.Sleep(200 * time.Millisecond)
		}
	}
	stop()
	os.Exit(0)
}

// consume runs a consumer with default settings, and reports whether it got as
// far as joining the group.
func (m memberSpec) consume(ctx context.Context) (started bool, err error) {
	pool, err := pgxpool.New(ctx, m.Database)
	if err != nil {
		return false, err
	}
	defer pool.Close()
	store, err := pgstore.New(ctx, pool)
	if err != nil {
		return false, err
	}
	source := &watchedSource{}
	if source.Source, err = kafkaio.NewSource(m.Kafka); err != nil {
		return false, err
	}
	c, err := consumer.New(consumer.Config{Machines: []config.Machine{door}, Source: source, Store: store})
	if err != nil {
		return false, err
	}
	for _, t := range door.Transitions {
		c.Handle(door.Name, t.Event, m.handle)
	}
	c.OnReject(door.Name, func(_ context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
		_, err := m.record(e, true, w)
		return err
	})
	err = c.Run(ctx)
	return source.joined, err
}

// watchedSource notes that it was given partitions. From then on no outage may
// end its consumer.
type watchedSource struct {
	stream.Source
	stream.Sink
	joined bool
}

func (s *watchedSource) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	s.Sink = sink
	return s.Source.Run(ctx, topics, s)
}

func (s *watchedSource) Assign(ctx context.Context, start map[stream.Partition]stream.Checkpoint) (stream.Assignment, error) {
	s.joined = true
	return s.Sink.Assign(ctx, start)
}

func (m memberSpec) record(e consumer.Event, rejected bool, w *consumer.Write) (event, error) {
	entity, err := strconv.Atoi(e.Key)
	w.Exec(insertEffect, entity, int64(e.Seq), e.Type, e.From, e.To, rejected, m.Index)
	return event{entity, int(e.Seq)}, err
}

// handle stages its row before it fails, so a failure that leaked would show as
// a repeat.
func (m memberSpec) handle(_ context.Context, e consumer.Event, w *consumer.Write) error {
	id, err := m.record(e, false, w)
	if err != nil || !m.Moody {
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
