package kafkaio

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go/protocol/offsetfetch"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

const (
	// mark starts the metadata of our commits; the topic's id follows it.
	// Kafka's tools commit with empty metadata.
	mark = "inorder:"
	// none stands for a missing offset, as it does in the protocol.
	none stream.Offset = -1
)

// groupOffset is what the group holds for a partition.
type groupOffset struct {
	offset   stream.Offset
	metadata string
}

// resume finds where each of the seat's partitions starts.
func (g *generation) resume(ctx context.Context) (positions []wire.Position, meta *wire.Metadata, err error) {
	checkpoints, err := g.sink.Checkpoints(ctx)
	if err != nil {
		return nil, nil, err
	}
	topics := slices.Sorted(maps.Keys(wire.ByTopic(g.seat.partitions)))
	err = retry(ctx, "resume group "+g.member.group, forever, func() error {
		if meta, err = describe(ctx, g.member.client, topics); err == nil {
			positions, err = g.positions(ctx, meta, checkpoints)
		}
		return err
	})
	return positions, meta, err
}

func (g *generation) positions(ctx context.Context, meta *wire.Metadata, checkpoints map[stream.Partition]stream.Checkpoint) ([]wire.Position, error) {
	committed, err := g.member.committed(ctx, g.seat.partitions)
	if err != nil {
		return nil, err
	}
	var positions []wire.Position
	var unread []stream.Partition
	for _, p := range g.seat.partitions {
		checkpoint, ok := checkpoints[p]
		if !ok {
			checkpoint.Offset = none
		}
		id := meta.Topics[p.Topic].ID
		offset, err := g.source.startOffset(p.Topic, id.String(), committed[p], checkpoint)
		if err != nil {
			return nil, wire.Permanent(err)
		}
		if offset == none {
			unread = append(unread, p)
		} else {
			positions = append(positions, wire.Position{Partition: p, TopicID: id, Offset: offset})
		}
	}
	earliest, err := g.member.client.Offsets(ctx, meta, unread, wire.Earliest)
	for _, p := range unread {
		positions = append(positions, wire.Position{Partition: p, TopicID: meta.Topics[p.Topic].ID, Offset: earliest[p]})
	}
	return positions, err
}

// startOffset is the rule in the package's documentation. It returns none for
// the earliest offset.
func (s *Source) startOffset(topic, id string, group groupOffset, checkpoint stream.Checkpoint) (stream.Offset, error) {
	groupID, ours := strings.CutPrefix(group.metadata, mark)
	if group.offset != none && !ours {
		return group.offset, nil
	}
	if checkpoint.Offset == none {
		return none, nil
	}
	if err := s.checkIdentity(topic, checkpoint.TopicID, id); err != nil {
		return none, err
	}
	if group.offset == none || s.checkIdentity(topic, groupID, id) != nil {
		return checkpoint.Offset, nil
	}
	return min(group.offset, checkpoint.Offset), nil
}

// committed returns the group's offset for every one of the partitions.
func (m *member) committed(ctx context.Context, partitions []stream.Partition) (map[stream.Partition]groupOffset, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	offsets := make(map[stream.Partition]groupOffset, len(partitions))
	for _, p := range partitions {
		offsets[p] = groupOffset{offset: none}
	}
	req := &offsetfetch.Request{GroupID: m.group}
	for topic, indexes := range wire.ByTopic(partitions) {
		req.Topics = append(req.Topics, offsetfetch.RequestTopic{Name: topic, PartitionIndexes: indexes})
	}
	_, err := ask(ctx, m, req, 0, func(res *offsetfetch.Response) error {
		for _, t := range res.Topics {
			for _, answer := range t.Partitions {
				p := stream.Partition{Topic: t.Name, Index: answer.PartitionIndex}
				if err := wire.Code(answer.ErrorCode); err != nil {
					return fmt.Errorf("%v: %w", p, err)
				}
				offsets[p] = groupOffset{offset: max(stream.Offset(answer.CommittedOffset), none), metadata: answer.Metadata}
			}
		}
		return wire.Code(res.ErrorCode)
	})
	return offsets, err
}
