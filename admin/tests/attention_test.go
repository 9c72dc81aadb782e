package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

func TestTruncationNeedsAttentionForADayAndIsListedUntilPruned(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		entities := store.Entities{Driver: store.DriverOf(s.Store), Machine: must(compile.Machine(s.Machine))}
		for partition, ago := range []time.Duration{25 * time.Hour, 23 * time.Hour} {
			cut := stream.Truncation{Partition: stream.Partition{Topic: "orders", Index: int32(partition)}, From: 150, To: 100}
			testenv.Check(t, entities.KeepTruncation(s.ctx, cut, time.Now().Add(-ago).UnixMicro()))
		}
		status := s.status()
		contains(t, string(must(json.Marshal(status))), `"truncations":[{"topic":"orders","partition":0,"from":150,"to":100,"at":"`)
		equal(t, "listed, and needing attention", []int{len(status.Truncations), len(status.Attention)}, []int{2, 1})
		contains(t, status.Attention, `partition 1 of topic "orders" went back from offset 150 to 100`)

		must(s.Prune(s.ctx, admin.PruneOptions{OlderThan: 24 * time.Hour}))
		equal(t, "listed after a prune", s.status().Truncations, status.Truncations[1:])
	})
}

func TestFailingLookupIsToldFromAFailingHandler(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		h := consumertest.New(t, consumer.Config{Machines: []config.Machine{s.Machine}, Store: s.Store, RetryMin: time.Hour})
		var failure error
		h.OnUnseen("order", func(context.Context, []string) (map[string]consumer.Standing, error) { return nil, failure })
		h.Handle("order", "pay", func(context.Context, consumer.Event, *consumer.Write) error { return errors.New("no bank") })
		h.Send(consumertest.Events("known", "create", "pay")...)
		failure = errors.New("no directory")
		h.Send(consumertest.Events("a", "create", "edit")...)
		h.Send(consumertest.Events("b", "create")...)

		attention := s.status().Attention
		contains(t, attention, "The OnUnseen hook keeps failing for 2 entities,")
		contains(t, attention, "A handler keeps failing for 1 entity,")
		x := s.explain("a")
		contains(t, x.Summary, "It waits for the OnUnseen hook")
		contains(t, x.Wait.Cause, "the OnUnseen hook failed: no directory")
		equal(t, "remedies", x.Remedies, []admin.Remedy{{Action: "retry", Advice: "Once the hook is fixed, ask it again now.", Command: "inorder retry --machine=order a"}})

		failure = nil
		must(s.Retry(s.ctx, admin.Request{Key: "a"}))
		h.Settle()
		s.stands("a", "created@2")
		s.stands("b", "new@- retry*1")
	})
}
