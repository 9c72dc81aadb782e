package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/segmentio/kafka-go/protocol/listoffsets"

	"github.com/inorder/inorder/consumer/stream"
)

// Edge is one end of a partition.
type Edge int64

const (
	// Earliest is the first offset that has not been deleted.
	Earliest Edge = -2
	// Latest is the offset after the last record, open transactions included.
	Latest Edge = -1
)

// Offsets finds an edge of each partition. With an error it still returns
// those that it found.
func (c *Client) Offsets(ctx context.Context, m *Metadata, partitions []stream.Partition, edge Edge) (map[stream.Partition]stream.Offset, error) {
	return askLeaders(m, partitions, func(leader string, led []stream.Partition, found map[stream.Partition]stream.Offset) error {
		return c.offsetsFrom(ctx, leader, led, edge, found)
	})
}

// askLeaders calls ask for all leaders at once, so that a silent one holds up no
// other's answers, and gathers what the calls put in their maps.
func askLeaders[T any](m *Metadata, partitions []stream.Partition, ask func(string, []stream.Partition, map[stream.Partition]T) error) (map[stream.Partition]T, error) {
	var errs []error
	byLeader := map[string][]stream.Partition{}
	for _, p := range partitions {
		if leader, err := m.Leader(p); err != nil {
			errs = append(errs, err)
		} else {
			byLeader[leader] = append(byLeader[leader], p)
		}
	}
	all := make(map[stream.Partition]T, len(partitions))
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, led := range byLeader {
		asking.Go(func() {
			found := make(map[stream.Partition]T, len(led))
			err := ask(leader, led, found)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all, found)
			errs = append(errs, err)
		})
	}
	asking.Wait()
	return all, errors.Join(errs...)
}

func (c *Client) offsetsFrom(ctx context.Context, leader string, partitions []stream.Partition, edge Edge, found map[stream.Partition]stream.Offset) error {
	req := &listoffsets.Request{ReplicaID: -1}
	for topic, indexes := range ByTopic(partitions) {
		t := listoffsets.RequestTopic{Topic: topic}
		for _, index := range indexes {
			t.Partitions = append(t.Partitions,
				listoffsets.RequestPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: int64(edge)})
		}
		req.Topics = append(req.Topics, t)
	}
	res, err := Call[*listoffsets.Response](ctx, c, leader, req, 0)
	if err != nil {
		return err
	}
	for _, t := range res.Topics {
		for _, answer := range t.Partitions {
			p := stream.Partition{Topic: t.Topic, Index: answer.Partition}
			if answer.ErrorCode == 0 {
				found[p] = stream.Offset(answer.Offset)
			} else {
				err = fmt.Errorf("%v: %w", p, Code(answer.ErrorCode))
			}
		}
	}
	return err
}

// ByTopic groups partitions the way requests list them.
func ByTopic(partitions []stream.Partition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], p.Index)
	}
	return topics
}
