package kafkaio

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go/protocol/offsetcommit"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

const (
	commitInterval = time.Second
	commitTimeout  = 2 * time.Second
)

// committer moves the group's offsets, one request at a time. Each names the
// generation, so the broker refuses those of a former owner.
type committer struct {
	member     *member
	generation int32
	start      []wire.Position
	done       map[stream.Partition]stream.Offset
}

func newCommitter(m *member, s seat, start []wire.Position) *committer {
	return &committer{member: m, generation: s.generation, start: start, done: map[stream.Partition]stream.Offset{}}
}

// markStart commits the starting offsets, which uses up an operator's.
func (c *committer) markStart(ctx context.Context) error {
	offsets := make(map[stream.Partition]stream.Offset, len(c.start))
	for _, p := range c.start {
		offsets[p.Partition] = p.Offset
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
	for _, p := range c.start {
		offset, known := offsets[p.Partition]
		if last, sent := c.done[p.Partition]; !known || sent && offset == last {
			continue
		}
		changed[p.Partition.Topic] = append(changed[p.Partition.Topic], offsetcommit.RequestPartition{
			PartitionIndex:       p.Partition.Index,
			CommittedOffset:      int64(offset),
			CommittedLeaderEpoch: -1,
			CommittedMetadata:    mark + p.TopicID.String(),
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
