package kafkaio

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

const (
	drainTimeout  = 3 * time.Second
	watchInterval = 2 * time.Second
	// minWatchPause spaces out the metadata requests that failed fetches ask for.
	minWatchPause = 100 * time.Millisecond
)

// errReassign ends an assignment, but not the generation.
var errReassign = errors.New("a partition has a new place to start from")

// generation is the time from one rebalance to the next.
type generation struct {
	source *Source
	member *member
	seat   seat
	sink   stream.Sink
	// read is how far the latest assignment of each partition got.
	read map[stream.Partition]trail
}

// run reads the seat's partitions, gives them up, and returns the reason.
func (g *generation) run(parent context.Context) error {
	ctx, end := context.WithCancelCause(parent)
	g.read = map[stream.Partition]trail{}
	var background sync.WaitGroup
	defer background.Wait()
	alive, release := context.WithCancel(context.WithoutCancel(ctx))
	defer release()

	r := newReader(g.source, g.member.client)
	background.Go(func() { g.member.keepAlive(alive, g.seat, end) })
	background.Go(func() { end(g.watch(ctx, r)) })
	end(g.consume(ctx, r))
	return context.Cause(ctx)
}

// consume runs one assignment after another.
func (g *generation) consume(ctx context.Context, r *reader) error {
	var known starts
	for {
		p, err := g.resume(ctx, known)
		if err != nil {
			return err
		}
		if known, err = g.follow(ctx, r, p); !errors.Is(err, errReassign) {
			return err
		}
	}
}

// follow reads by a plan until it is outdated or ctx ends, and returns the
// reason, and the starts that it has found for partitions that were waiting.
func (g *generation) follow(ctx context.Context, r *reader, p *plan) (found starts, err error) {
	assignment, err := g.assign(ctx, p)
	if err != nil {
		return nil, err
	}
	slog.Debug("kafka: assigned", "group", g.member.group, "generation", g.seat.generation, "partitions", g.seat.partitions)
	r.reset(p)

	// The store has the starting offsets, so now the group's can be marked.
	c := newCommitter(g.member, g.seat, p.starts, r.trails)
	if err := c.markStart(ctx); err != nil {
		g.drain(ctx, assignment)
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	background.Go(func() { end(c.run(ctx, assignment)) })
	if len(p.waiting) > 0 {
		background.Go(func() {
			var err error
			found, err = g.awaitLeaders(ctx, p)
			end(cmp.Or(err, errReassign))
		})
	}
	r.run(ctx, assignment.Deliver, end)
	g.drain(ctx, assignment)
	background.Wait()
	c.finish(ctx, assignment)
	maps.Copy(g.read, r.trails())
	return found, context.Cause(ctx)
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
	return r.watch(ctx, topics, func(meta *wire.Metadata) error {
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
		return nil
	})
}
