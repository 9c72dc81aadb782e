package kafkaio

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// none stands for a missing offset, as it does in the protocol.
const none stream.Offset = -1

// start is where a partition is read from.
type start struct {
	topicID wire.TopicID
	trail   trail
	// verified is the term of the leader whose log holds the trail.
	verified stream.Term
	// lost is what the log turned out to lack, if anything.
	lost *stream.Truncation
}

type starts = map[stream.Partition]start

// plan is where the seat's partitions start.
type plan struct {
	meta        *wire.Metadata
	checkpoints map[stream.Partition]stream.Checkpoint
	starts      starts
	// waiting lists those whose start is unknown until their leader answers.
	waiting []stream.Partition
}

// resume adds to the starts that are known already. It waits only briefly for a
// partition's leader, so that one which has none does not stall the others.
func (g *generation) resume(ctx context.Context, known starts) (p *plan, err error) {
	p = &plan{starts: starts{}}
	maps.Copy(p.starts, known)
	p.waiting = slices.DeleteFunc(slices.Clone(g.seat.partitions), p.found)
	if p.checkpoints, err = g.sink.Checkpoints(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	return p, retry(ctx, "resume group "+g.member.group, forever, func() error {
		err := g.locate(ctx, p, briefly)
		if errors.As(err, new(leaderTrouble)) && time.Since(began) >= briefly {
			return nil
		}
		return err
	})
}

// awaitLeaders returns the starts of some waiting partitions, once it can.
func (g *generation) awaitLeaders(ctx context.Context, of *plan) (starts, error) {
	p := &plan{checkpoints: of.checkpoints, starts: starts{}, waiting: slices.Clone(of.waiting)}
	return p.starts, retry(ctx, "resume every partition", forever, func() error {
		if err := g.locate(ctx, p, forever); len(p.starts) == 0 {
			return err
		}
		return nil
	})
}

func (p *plan) found(partition stream.Partition) bool {
	_, ok := p.starts[partition]
	return ok
}

// leaderTrouble is a passing failure that concerns only some partitions.
type leaderTrouble struct{ error }

func (t leaderTrouble) Unwrap() error { return t.error }

// locate finds the starts of waiting partitions.
func (g *generation) locate(ctx context.Context, p *plan, patience time.Duration) (err error) {
	if p.meta, err = describe(ctx, g.member.client, slices.Sorted(maps.Keys(wire.ByTopic(g.seat.partitions)))); err != nil {
		return err
	}
	committed, err := g.member.committed(ctx, p.waiting)
	if err != nil {
		return err
	}
	claims := map[stream.Partition][]trail{}
	for _, partition := range p.waiting {
		id := p.meta.Topics[partition.Topic].ID
		if claims[partition], err = g.source.claims(partition.Topic, id.String(), committed[partition], p.checkpoint(partition)); err != nil {
			return wire.Permanent(err)
		}
		if read := g.read[partition]; read != nil && claims[partition] != nil {
			claims[partition] = append(claims[partition], read)
		}
	}
	err = p.settle(ctx, g.member.client, claims, patience)
	p.waiting = slices.DeleteFunc(p.waiting, p.found)
	if err != nil && wire.Retriable(err) && ctx.Err() == nil {
		return leaderTrouble{err}
	}
	return err
}

func (p *plan) checkpoint(partition stream.Partition) stream.Checkpoint {
	if checkpoint, ok := p.checkpoints[partition]; ok {
		return checkpoint
	}
	return stream.Checkpoint{Offset: none}
}

// claims is the rule in the package's documentation. It returns the trails of
// which the shortest is the start, or none for the earliest offset.
func (s *Source) claims(topic, id string, group groupOffset, checkpoint stream.Checkpoint) ([]trail, error) {
	groupID, committed, ours := group.parse()
	if group.offset != none && !ours {
		return []trail{committed}, nil
	}
	if checkpoint.Offset == none {
		return nil, nil
	}
	if err := s.checkIdentity(topic, checkpoint.TopicID, id); err != nil {
		return nil, err
	}
	stored := trailTo(checkpoint.Offset, checkpoint.Term)
	if group.offset == none || s.checkIdentity(topic, groupID, id) != nil {
		return []trail{stored}, nil
	}
	// Where the two agree, the group's trail says more.
	shared := committed.upTo(checkpoint.Offset)
	if shared.end() == checkpoint.Offset && (checkpoint.Term == 0 || checkpoint.Term == shared.term()) {
		stored = shared
	}
	return []trail{stored, committed}, nil
}

// settle asks the leaders how much of each claim their logs hold, or where they
// begin, and adds the starts of the partitions whose leaders answered.
func (p *plan) settle(ctx context.Context, client *wire.Client, claims map[stream.Partition][]trail, patience time.Duration) error {
	var errs []error
	ask := func(f func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		errs = append(errs, f(ctx))
	}
	found := starts{}
	var unread []stream.Partition
	for partition, trails := range claims {
		found[partition] = start{topicID: p.meta.Topics[partition.Topic].ID, verified: p.meta.Term(partition)}
		if trails == nil {
			unread = append(unread, partition)
		}
	}
	ask(func(ctx context.Context) error {
		earliest, err := client.Offsets(ctx, p.meta, unread, wire.Earliest)
		for partition, offset := range earliest {
			claims[partition] = []trail{trailTo(offset, 0)}
		}
		return err
	})
	// A request has room for one trail of each partition.
	for i := 0; len(found) > 0; i++ {
		trails := map[stream.Partition]trail{}
		for partition, s := range found {
			if i < len(claims[partition]) {
				trails[partition] = claims[partition][i]
			} else if s.trail != nil {
				p.starts[partition] = s
			}
		}
		ask(func(ctx context.Context) error {
			held, err := verify(ctx, client, p.meta, trails)
			next := starts{}
			for partition, part := range held {
				next[partition] = found[partition].with(partition, trails[partition], part)
			}
			found = next
			return err
		})
	}
	return errors.Join(errs...)
}

// with takes into account a claim, and the part of it that the log holds.
func (s start) with(p stream.Partition, claim, held trail) start {
	if s.trail == nil || held.end() < s.trail.end() || held.end() == s.trail.end() && len(held) > len(s.trail) {
		s.trail = held
	}
	if held.end() < claim.end() {
		lost := stream.Truncation{Partition: p, From: claim.end(), To: held.end()}
		if s.lost != nil {
			lost.From, lost.To = max(lost.From, s.lost.From), min(lost.To, s.lost.To)
		}
		s.lost = &lost
	}
	return s
}

// assign reports truncations, and gives the sink its partitions. Those that wait
// stay where the store has them, and so count as not caught up.
func (g *generation) assign(ctx context.Context, p *plan) (stream.Assignment, error) {
	at := make(map[stream.Partition]stream.Checkpoint, len(g.seat.partitions))
	for _, partition := range p.waiting {
		at[partition] = p.checkpoint(partition)
	}
	for partition, s := range p.starts {
		at[partition] = stream.Checkpoint{Offset: s.trail.end(), TopicID: s.topicID.String(), Term: s.trail.term()}
		if s.lost == nil {
			continue
		}
		slog.Warn("kafka: the log has lost records that were read, as in an unclean election; going back to where it diverges",
			"group", g.member.group, "partition", partition, "from", s.lost.From, "to", s.lost.To)
		if sink, ok := g.sink.(stream.TruncationSink); ok {
			if err := sink.Truncated(ctx, *s.lost); err != nil {
				return nil, err
			}
		}
	}
	return g.sink.Assign(ctx, at)
}
