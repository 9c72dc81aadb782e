package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/examples/internal/fleet"
	"github.com/inorder/inorder/internal/test/testenv"
)

// Processes die among payments, in a backlog and among expiries. The service is down for
// an hour, with half of the events still to come.
func TestTotalsAreExactThroughKillsAndDowntime(t *testing.T) {
	ctx, postgres, broker := t.Context(), testenv.PostgresURL(t), testenv.NewKafka(t)
	for _, topic := range topics {
		testenv.Check(t, broker.CreateTopic(topic, 3))
	}
	s, err := open(ctx, []string{broker.Addr}, postgres)
	testenv.Check(t, err)
	defer s.db.Close()
	testenv.Check(t, createTables(ctx, s.db))
	stories := newStories(1000)
	records := shuffle(stories, 2)
	early, late := records[:len(records)/2], records[len(records)/2:]
	count := func(query string) (n int) {
		testenv.Check(t, s.db.QueryRowContext(ctx, query).Scan(&n))
		return n
	}
	consumed := func(want int) func() error {
		return func() error {
			if n := count(`SELECT coalesce(sum(pos), 0) FROM inorder_progress`); n < want {
				return fmt.Errorf("%d of %d records are consumed", n, want)
			}
			return nil
		}
	}
	paidInTime := func(state string) (n int) {
		for _, story := range stories {
			if e, _ := s.orders.Entity(ctx, story.key); e.State == state && story.ending == "delivered" { // not all exist at first
				n++
			}
		}
		return n
	}

	f, service := fleet.New(t, broker.Addr, "fulfilment", heir), member{Broker: broker.Addr, Postgres: postgres}
	f.Start(service.three(0, "captured", 20)...)
	f.AwaitJoining()
	testenv.Check(t, publish(ctx, s.cfg.Kafka, early))
	f.Await(1, consumed(len(early)))
	f.Kill()
	t.Log("deaths among payments:", f.Deaths)

	testenv.Check(t, publish(ctx, s.cfg.Kafka, late))
	if atRisk := paidInTime("unpaid"); atRisk < 100 {
		t.Fatalf("only %d unpaid orders have their payment waiting in Kafka", atRisk)
	}

	// While the dead keep their partitions, the living see deadlines that are due and can
	// read nothing. The pause only gives them time to get that wrong.
	f.Start(service.three(time.Hour, "captured", 100)...)
	f.AwaitJoining()
	time.Sleep(500 * time.Millisecond)
	f.Await(1, consumed(len(records)))
	f.Await(1, func() error {
		if n := count(`SELECT count(*) FROM inorder_entities WHERE state = 'new'`); n > 0 {
			return fmt.Errorf("%d orders have yet to be created", n)
		}
		return nil
	})
	f.Kill()
	t.Log("deaths in the backlog:", f.Deaths)
	if n := paidInTime("expired"); n > 0 {
		t.Fatalf("%d orders that were paid in time have expired", n)
	}

	// Orders that were created in the backlog have their 15 minutes from then.
	f.Start(service.three(2*time.Hour, "expire", 10)...)
	f.Await(1, func() error { return s.audit(ctx, stories) })
	f.Kill()
	t.Log("deaths among expiries:", f.Deaths)
	testenv.Check(t, s.audit(ctx, stories))
	for _, table := range []string{"parked", "waits", "deadlines", "malformed"} {
		if n := count(`SELECT count(*) FROM inorder_` + table); n > 0 {
			t.Errorf("%d rows are left in %s", n, table)
		}
	}
}
