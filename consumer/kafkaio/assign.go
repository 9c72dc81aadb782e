package kafkaio

import (
	"context"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// lead shares the partitions out: each goes to the member that has the fewest
// so far, of those that read its topic.
func (m *member) lead(ctx context.Context, members []joingroup.ResponseMember) ([]syncgroup.RequestAssignment, map[string]int, error) {
	readers := map[string][]int{}
	var topics []string
	for i, other := range members {
		subscribed, err := wire.DecodeSubscription(other.Metadata)
		if err != nil {
			return nil, nil, fmt.Errorf("subscription of member %q: %w", other.MemberID, err)
		}
		for _, topic := range subscribed {
			readers[topic] = append(readers[topic], i)
		}
		topics = distinct(append(topics, subscribed...))
	}
	meta, err := m.client.Metadata(ctx, topics)
	if err != nil {
		return nil, nil, err
	}
	shares := make([][]stream.Partition, len(members))
	for _, p := range partitionsOf(meta, topics) {
		i := slices.MinFunc(readers[p.Topic], func(a, b int) int { return len(shares[a]) - len(shares[b]) })
		shares[i] = append(shares[i], p)
	}
	assignments := make([]syncgroup.RequestAssignment, len(members))
	for i, other := range members {
		assignments[i] = syncgroup.RequestAssignment{MemberID: other.MemberID, Assignment: wire.EncodeAssignment(shares[i])}
	}
	shared := map[string]int{}
	for _, topic := range topics {
		shared[topic] = len(meta.Topics[topic].Leaders)
	}
	return assignments, shared, nil
}
