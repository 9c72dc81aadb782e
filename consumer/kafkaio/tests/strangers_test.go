package kafkaio_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// From 4.0 on Kafka has a second group protocol, and of its own accord lets the
// members of both share a group, whatever assignors they name.

func TestMemberOfTheNewProtocolIsKeptOut(t *testing.T) {
	t.Parallel()
	r := realRig(t).withTopic(2)
	r.start(nil).awaitOwning(2)

	join := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	join.Group, join.MemberID, join.RebalanceTimeoutMillis = r.cfg.Group, "stranger", 1000
	join.SubscribedTopicNames, join.Topics = []string{r.topic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	res, err := join.RequestWith(t.Context(), r.client())
	check(t, err)
	if res.ErrorCode == kerr.UnsupportedVersion.Code {
		t.Skip("this broker lacks the new protocol")
	}
	if res.ErrorCode != kerr.GroupIDNotFound.Code {
		t.Fatalf("the stranger got %v, want a refusal", kerr.ErrorForCode(res.ErrorCode))
	}
}

func TestGroupOfTheNewProtocolIsRefused(t *testing.T) {
	t.Parallel()
	r := realRig(t).withTopic(2)
	r.produce(0, "A1")
	stranger := r.client(kgo.ConsumerGroup(r.cfg.Group), kgo.ConsumeTopics(r.topic), kgo.ServerSideBalancer())
	ctx, cancel := context.WithTimeout(t.Context(), stuck)
	defer cancel()
	check(t, stranger.PollFetches(ctx).Err())

	s := r.start(nil)
	poll(t, "a refusal or an assignment", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.assignments > 0 {
			t.Fatal("the source shares the group")
		}
		return s.ended()
	})
	wantMessage(t, s.result(), "another kind of client")
}
