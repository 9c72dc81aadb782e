package kafkaio

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

const (
	drainTimeout  = 3 * time.Second
	watchInterval = 2 * time.Second
	// minWatchPause spaces out the metadata requests that failed fetches ask for.
	minWatchPause = 100 * time.Millisecond
)

// generation is the time from one rebalance to the next.
type generation struct {
	source *Source
	member *member
	seat   seat
	sink   stream.Sink
	end    context.CancelCauseFunc
}

// run reads the seat's partitions, gives them up, and returns the reason.
func (g *generation) run(parent context.Context) error {
	ctx, end := context.WithCancelCause(parent)
	g.end = end
	var background sync.WaitGroup
	defer background.Wait()
	alive, release := context.WithCancel(context.WithoutCancel(ctx))
	defer release()

	r := newReader(g.source, g.member.client, end)
	background.Go(func() { g.member.keepAlive(alive, g.seat, end) })
	background.Go(func() { end(g.watch(ctx, r)) })
	end(g.consume(ctx, r))
	return context.Cause(ctx)
}

func (g *generation) consume(ctx context.Context, r *reader) error {
	positions, meta, err := g.resume(ctx)
	if err != nil {
		return err
	}
	start := make(map[stream.Partition]stream.Checkpoint, len(positions))
	for _, p := range positions {
		start[p.Partition] = stream.Checkpoint{Offset: p.Offset, TopicID: p.TopicID.String()}
	}
	assignment, err := g.sink.Assign(ctx, start)
	if err != nil {
		return err
	}
	slog.Debug("kafka: assigned", "group", g.member.group, "generation", g.seat.generation, "partitions", g.seat.partitions)

	// The store has the starting offsets, so now the group's can be marked.
	c := newCommitter(g.member, g.seat, positions)
	if err := c.markStart(ctx); err != nil {
		g.drain(ctx, assignment)
		return err
	}
	var committing sync.WaitGroup
	committing.Go(func() { g.end(c.run(ctx, assignment)) })
	r.run(ctx, assignment, positions, meta)
	g.drain(ctx, assignment)
	committing.Wait()
	c.finish(ctx, assignment)
	return nil
}

func (g *generation) drain(ctx context.Context, assignment stream.Assignment) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	assignment.Close(ctx)
}

// watch keeps the reader's metadata fresh, until a change ends the generation.
func (g *generation) watch(ctx context.Context, r *reader) error {
	topics := distinct(slices.AppendSeq(slices.Clone(g.member.topics), maps.Keys(g.seat.shared)))
	var missing backoff
	for delay.For(ctx, minWatchPause) {
		var meta *wire.Metadata
		err := retry(ctx, "read metadata", forever, func() (err error) {
			meta, err = g.member.client.Metadata(ctx, topics)
			return err
		})
		if err != nil {
			return err
		}
		if err := r.update(meta); err != nil {
			return err
		}
		for topic, count := range g.seat.shared {
			if len(meta.Topics[topic].Leaders) != count {
				return errRejoin
			}
		}
		switch err := checkTopics(meta, g.member.topics); {
		case err == nil:
			missing.succeeded("find every topic")
		case wire.Retriable(err):
			missing.failed("find every topic", err)
		default:
			return err
		}
		select {
		case <-ctx.Done():
		case <-r.lost:
		case <-time.After(watchInterval):
		}
	}
	return nil
}
