package main

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/internal/fleet"
)

func TestMain(m *testing.M) { fleet.Main(m, runMember) }

// member is one life of one process of the service.
type member struct {
	Broker, Postgres string
	Ahead            time.Duration
	// It kills itself as it handles its Fuse'th event of the type DiesOn.
	DiesOn string
	Fuse   int64
}

func runMember(name string, m member) error {
	s, err := open(context.Background(), []string{m.Broker}, m.Postgres)
	if err != nil {
		return err
	}
	s.cfg.Kafka.ClientID = name
	s.ahead.Store(int64(m.Ahead))
	c, err := s.newConsumer()
	if err != nil {
		return err
	}
	var calls atomic.Int64
	c.Use(func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			if e.Type == m.DiesOn && calls.Add(1) == m.Fuse {
				fleet.Die()
			}
			return next(ctx, e, w)
		}
	})
	return c.Run(context.Background())
}

// three returns as many processes, each to die once, at a point of its own.
func (m member) three(ahead time.Duration, diesOn string, fuse int64) (all []member) {
	for i := range int64(3) {
		all = append(all, member{m.Broker, m.Postgres, ahead, diesOn, fuse * (i + 2) / 2})
	}
	return all
}

// heir starts past the leases that the dead one had.
func heir(dead member) member {
	return member{Broker: dead.Broker, Postgres: dead.Postgres, Ahead: dead.Ahead + 5*time.Second}
}
