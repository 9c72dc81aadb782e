package kafkaio_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// Earlier versions of this package send no user data, and read only the topics.
func TestSubscriptionsKeepToTheConsumerProtocol(t *testing.T) {
	var theirs kmsg.ConsumerMemberMetadata
	check(t, theirs.ReadFrom(wire.EncodeSubscription(wire.Subscription{Topics: []string{"a", "b"}, Owned: []stream.Partition{{Topic: "a"}}})))
	theirs.UserData = nil
	if got, err := wire.DecodeSubscription(theirs.AppendTo(nil)); err != nil || !slices.Equal(got.Topics, []string{"a", "b"}) || got.Owned != nil {
		t.Fatal(got, err)
	}
}

func TestTopicsMeetInOneMemberAndStayThere(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		topics := []string{r.withTopic(6).topic}
		topics = append(topics, r.withTopic(6).topic)
		var runs []*run
		var before []checkpoints
		for n := 1; n <= 3; n++ {
			runs = append(runs, r.start(nil, func(s *run) { s.topics = topics }))
			now := make([]checkpoints, n)
			for i, s := range runs {
				s.await("a fair share", func() bool { now[i] = s.owned; return len(s.owned) == 12/n })
				for p := range now[i] {
					_, together := now[i][stream.Partition{Topic: topics[0], Index: p.Index}]
					if !together || i < len(before) && before[i][p] == (stream.Checkpoint{}) {
						t.Fatalf("member %d has %v after %v", i, now[i], before)
					}
				}
			}
			before = now
		}
	})
}
