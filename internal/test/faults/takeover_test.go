package faults

import (
	"context"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestPartitionRevokedAndGivenBackKeepsOrder(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	started, unblock := blocks(w, "A1")
	w.start(func(s *setup) { s.HandlerTimeout = *stuck })
	k.send(0, "A1")
	receive(t, "A1 to start", started)

	k.grow(2) // which the group learns of only by rebalancing
	k.send(1, "B1")
	w.landed("B1")
	k.send(0, "A2", "C1")
	w.landed("C1")
	equal(t, "runs of A2", 0, w.ran("A2"))
	unblock()
	w.applied("A", "1 2")
}

func TestFormerOwnersLateWriteDoesNotLand(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	started, unblock := blocks(w, "A1")
	former := w.start(func(s *setup) {
		s.HandlerTimeout, s.StopTimeout = *stuck, *stuck
		s.Now = func() time.Time { return time.Now().Add(-time.Hour) } // its leases keep nobody off
	})
	k.send(0, "A1")
	receive(t, "A1 to start", started)

	former.cancel() // it leaves the group, and waits for its handler
	w.start()
	k.send(0, "A2")
	w.applied("A", "1 2")
	unblock()
	check(t, former.result())
	w.applied("A", "1 2")
	w.want(0, "SELECT count(*) FROM notes")
}

func TestKillBetweenOffsetsLosesAndRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(1)
	k.send(0, "A1", "B1")
	self, err := os.Executable()
	check(t, err)
	child, err := testenv.StartProcess(testenv.Spec{Name: "consumer", Path: self,
		Env: []string{childEnv + "=" + strings.Join([]string{w.url, k.Addr, k.group, k.name}, " ")}})
	testenv.Own(t, child, err)
	w.landed("B1")
	check(t, child.Kill())
	w.applied("A", "")

	w.start()
	k.awaitCommitted(2)
	w.landed("A1", "B1")
	equal(t, "further runs of B1", 0, w.ran("B1"))
}

const childEnv = "INORDER_FAULTS_CHILD"

// runChild consumes until it is killed, and never finishes an event of A.
func runChild() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, args := context.Background(), strings.Fields(os.Getenv(childEnv))
	store, _, err := testenv.OpenStore(ctx, args[0])
	must(err)
	source, err := kafkaio.NewSource(config.Kafka{Brokers: args[1:2], Group: args[2]})
	must(err)
	c, err := consumer.New(consumer.Config{Machines: []config.Machine{orders(args[3])}, Source: source, Store: store})
	must(err)
	c.Handle("order", "change", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		if e.Key == "A" {
			time.Sleep(time.Hour)
		}
		w.Exec(insertEffect, e.Key, int64(e.Seq))
		return nil
	})
	log.Fatal(c.Run(ctx))
}
