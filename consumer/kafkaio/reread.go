package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

var _ stream.Rereader = (*Source)(nil)

// Starts returns the earliest offset in each partition. In an outage it fails after a few seconds.
func (s *Source) Starts(ctx context.Context, topics []string) (map[stream.Partition]stream.Checkpoint, error) {
	offsets, meta, err := s.edges(ctx, topics, wire.Earliest)
	starts := make(map[stream.Partition]stream.Checkpoint, len(offsets))
	for p, offset := range offsets {
		starts[p] = stream.Checkpoint{Offset: offset, TopicID: meta.Topics[p.Topic].ID.String()}
	}
	return starts, err
}

// Compacted returns the topics whose cleanup.policy has compact. It needs the right to describe their configs.
func (s *Source) Compacted(ctx context.Context, topics []string) (compacted []string, err error) {
	err = s.ask(ctx, "read the topics' cleanup.policy", func(client *wire.Client) (err error) {
		compacted, err = client.Compacted(ctx, distinct(topics))
		return err
	})
	return compacted, err
}

// Reread delivers committed records without joining the group or committing anything. It
// rides out outages, and fails if an offset is out of range or a log is cut meanwhile.
func (s *Source) Reread(ctx context.Context, from map[stream.Partition]stream.Checkpoint, deliver func(stream.Batch) error) error {
	client := s.dialer.NewClient()
	defer client.Close()
	topics := slices.Sorted(maps.Keys(wire.ByTopic(slices.Collect(maps.Keys(from)))))
	p := &plan{starts: starts{}}
	if err := retry(ctx, "find where to read again", briefly, func() (err error) {
		if p.meta, err = describe(ctx, client, topics); err != nil {
			return err
		}
		claims := map[stream.Partition][]trail{}
		for partition, at := range from {
			if err := s.checkIdentity(partition.Topic, at.TopicID, p.meta.Topics[partition.Topic].ID.String()); err != nil {
				return wire.Permanent(err)
			}
			claims[partition] = []trail{trailTo(at.Offset, at.Term)}
		}
		return p.settle(ctx, client, claims, briefly)
	}); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	r := newReader(s, client)
	r.reset(p)
	ctx, end := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	background.Go(func() { end(r.watch(ctx, topics, func(*wire.Metadata) error { return nil })) })
	r.run(ctx, func(_ context.Context, b stream.Batch) error { return deliver(b) }, end)
	background.Wait()
	if err := context.Cause(ctx); !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("kafka: %w", err)
	}
	return ctx.Err()
}
