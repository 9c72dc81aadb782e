package consumertest_test

import (
	"context"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func TestSendRecordsKeepsTheirTopics(t *testing.T) {
	machine := func(name string, topics ...string) config.Machine {
		return config.Machine{Name: name, Topics: topics, Initial: "open",
			Transitions: []statemachine.Transition{{Event: "edit", From: []string{"open"}, To: "open"}}}
	}
	h := consumertest.New(t, consumer.Config{Machines: []config.Machine{machine("order", "orders", "payments"), machine("user", "users")}})
	seen := map[string][]stream.Partition{}
	for _, name := range []string{"order", "user"} {
		h.Handle(name, "edit", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			seen[e.Machine] = append(seen[e.Machine], e.Record.Partition)
			return nil
		})
	}
	on := func(topic string, index int32, seq sequence.Number) stream.Record {
		r := consumertest.Event{Key: "k", Seq: seq, Type: "edit"}.Record()
		r.Partition = stream.Partition{Topic: topic, Index: index}
		return r
	}
	h.SendRecords(on("payments", 3, 1), on("", 0, 2), on("users", 0, 1), on("unread", 0, 3), on("payments", 0, 4))
	equal(t, seen, map[string][]stream.Partition{
		"order": {{Topic: "payments", Index: 3}, {Topic: "orders"}, {Topic: "unread"}, {Topic: "payments"}},
		"user":  {{Topic: "users"}},
	})
}
