package main

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/internal/fleet"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { fleet.Main(m, runMember) }

func TestRun(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	testenv.Check(t, run(t.Context(), "", "", &out))
	if !strings.Contains(out.String(), "read 600 records again") || !strings.Contains(out.String(), "ok: ") {
		t.Error(out.String())
	}
}

// member is one life of one process of the service.
type member struct {
	Broker, Postgres string
	WithTax          bool
	// It kills itself as it handles its Fuse'th replay, or with DiesClearing in the hook.
	Fuse         int64
	DiesClearing bool
}

func runMember(name string, m member) error {
	s, err := open(context.Background(), []string{m.Broker}, m.Postgres)
	if err != nil {
		return err
	}
	s.cfg.Kafka.ClientID = name
	c, err := s.newConsumer(m.WithTax)
	if err != nil {
		return err
	}
	if m.DiesClearing {
		c.OnRebuild("sales", func(context.Context, *consumer.Write) error { fleet.Die(); return nil })
	}
	var replays atomic.Int64
	c.Use(func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			if e.Replay && replays.Add(1) == m.Fuse {
				fleet.Die()
			}
			return next(ctx, e, w)
		}
	})
	return c.Run(context.Background())
}

// The leader dies as it clears the table, and its heir half way through the replay. Orders
// come all the while, and some wait at a gap as the rebuild begins.
func TestRebuildUnderLiveTrafficAndKills(t *testing.T) {
	t.Parallel()
	const before, each = 1000, 20
	ctx, postgres, broker := t.Context(), testenv.PostgresURL(t), testenv.NewKafka(t)
	testenv.Check(t, broker.CreateTopic("orders", 4))
	s, err := open(ctx, []string{broker.Addr}, postgres)
	testenv.Check(t, err)
	defer s.db.Close()
	testenv.Check(t, errors.Join(s.createTables(ctx), s.publish(ctx, events(0, before, 1, 2)), s.publish(ctx, events(0, before/2, 3, 4)),
		s.publish(ctx, events(before/2, before/2, 4, 4))))

	f := fleet.New(t, broker.Addr, "projection", func(dead member) member {
		heir := member{Broker: dead.Broker, Postgres: dead.Postgres, WithTax: true}
		if dead.DiesClearing {
			heir.Fuse = before / 4
		}
		return heir
	})
	service := member{Broker: broker.Addr, Postgres: postgres}
	f.Start(service, service)
	f.Await(0, func() error { return s.count(ctx, "sales", 2*before) })
	f.Kill()

	service.WithTax, service.DiesClearing, service.Fuse = true, true, before/4
	f.Start(service, service)
	_, err = s.rebuild(ctx)
	testenv.Check(t, err)
	orders := before
	f.Await(2, func() error {
		testenv.Check(t, s.publish(ctx, events(orders, each, 1, eventsEach)))
		orders += each
		if p, err := s.sales.Rebuilding(ctx); p != nil || err != nil {
			return errors.Join(err, errors.New("the rebuild goes on"))
		}
		return nil
	})
	testenv.Check(t, errors.Join(s.publish(ctx, events(before/2, before/2, 3, 3)), s.publish(ctx, events(0, before, 5, 5))))
	f.Await(2, func() error { return s.audit(ctx, orders) })
	f.Kill()
	testenv.Check(t, s.audit(ctx, orders))
	t.Log(f.Deaths, "deaths, and", orders-before, "orders meanwhile")
}
