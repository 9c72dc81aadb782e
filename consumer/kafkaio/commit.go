package kafkaio

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

const (
	commitInterval = time.Second
	commitTimeout  = 2 * time.Second
	// mark starts the metadata of our commits; the topic's id and the trail
	// follow it. Kafka's tools commit with empty metadata.
	mark = "inorder:"
)

// groupOffset is what the group holds for a partition.
type groupOffset struct {
	offset   stream.Offset
	metadata string
}

// parse ignores the commit's own leader epoch, for which some clients send 0
// whatever they have read.
func (g groupOffset) parse() (topicID string, t trail, ours bool) {
	rest, ours := strings.CutPrefix(g.metadata, mark)
	if !ours {
		return "", trailTo(g.offset, 0), false
	}
	topicID, text, _ := strings.Cut(rest, " ")
	return topicID, parseTrail(text, g.offset), true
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

// committer moves the group's offsets, one request at a time. Each names the
// generation, so the broker refuses those of a former owner.
type committer struct {
	member     *member
	generation int32
	starts     starts
	trails     func() map[stream.Partition]trail // what has been read so far
	done       map[stream.Partition]stream.Offset
}

func newCommitter(m *member, s seat, starts starts, trails func() map[stream.Partition]trail) *committer {
	return &committer{member: m, generation: s.generation, starts: starts, trails: trails, done: map[stream.Partition]stream.Offset{}}
}

// markStart commits the starting offsets, which uses up an operator's.
func (c *committer) markStart(ctx context.Context) error {
	offsets := make(map[stream.Partition]stream.Offset, len(c.starts))
	for p, s := range c.starts {
		offsets[p] = s.trail.end()
	}
	return retry(ctx, "commit offsets", forever, func() error { return c.commit(ctx, offsets) })
}

// run commits the safe offsets until ctx ends or the broker refuses for good.
func (c *committer) run(ctx context.Context, a stream.Assignment) error {
	var trouble backoff
	for delay.For(ctx, commitInterval) {
		// A request that was abandoned could land after the final one.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
		err := c.commit(attempt, a.Safe())
		cancel()
		switch {
		case err == nil:
			trouble.succeeded("commit offsets")
		case wire.Retriable(err):
			trouble.failed("commit offsets", err)
		default:
			return fmt.Errorf("commit offsets: %w", err)
		}
	}
	return nil
}

// finish commits what was safe at the end. Failing only costs repeats.
func (c *committer) finish(ctx context.Context, a stream.Assignment) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	offsets := a.Safe()
	if err := retry(ctx, "commit offsets", forever, func() error { return c.commit(ctx, offsets) }); err != nil {
		slog.Warn("kafka: the next owner will read some records again", "group", c.member.group, "error", err)
	}
}

// commit sends those of the offsets that have changed.
func (c *committer) commit(ctx context.Context, offsets map[stream.Partition]stream.Offset) error {
	changed := map[string][]offsetcommit.RequestPartition{}
	trails := c.trails()
	for p, s := range c.starts {
		offset, known := offsets[p]
		if last, sent := c.done[p]; !known || sent && offset == last {
			continue
		}
		t := trails[p].upTo(offset)
		changed[p.Topic] = append(changed[p.Topic], offsetcommit.RequestPartition{
			PartitionIndex:       p.Index,
			CommittedOffset:      int64(offset),
			CommittedLeaderEpoch: wire.Epoch(t.term()),
			CommittedMetadata:    mark + s.topicID.String() + " " + t.String(),
		})
	}
	if len(changed) == 0 {
		return nil
	}
	req := &offsetcommit.Request{GroupID: c.member.group, GenerationID: c.generation, MemberID: c.member.id, RetentionTimeMs: -1}
	for topic, partitions := range changed {
		req.Topics = append(req.Topics, offsetcommit.RequestTopic{Name: topic, Partitions: partitions})
	}
	_, err := ask(ctx, c.member, req, 0, func(res *offsetcommit.Response) (err error) {
		for _, t := range res.Topics {
			for _, answer := range t.Partitions {
				p := stream.Partition{Topic: t.Name, Index: answer.PartitionIndex}
				if answer.ErrorCode == 0 {
					c.done[p] = offsets[p]
				} else {
					err = fmt.Errorf("%v: %w", p, wire.Code(answer.ErrorCode))
				}
			}
		}
		return err
	})
	return err
}
