package pipeline

import (
	"context"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// Truncated implements stream.TruncationSink.
func (s *session) Truncated(ctx context.Context, t stream.Truncation) error {
	for _, m := range s.byTopic[t.Partition.Topic] {
		if err := s.keepTruncation(ctx, m, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) keepTruncation(ctx context.Context, m *Machine, t stream.Truncation) error {
	m.Counters.Truncations.Add(1)
	return s.withStore(ctx, "recording a truncation", func(ctx context.Context) error {
		return s.entities(m).KeepTruncation(ctx, t, s.micros())
	})
}

// noticeTruncation keeps one that shows only in a batch, as it does when the group was behind
// the machine. It returns once the machine is in the era that this may start.
func (a *assignment) noticeTruncation(ctx context.Context, t *track, b *stream.Batch) error {
	first := stream.Checkpoint{Offset: b.Next, Term: b.Term}
	if len(b.Records) > 0 {
		first.Offset = b.Records[0].Offset + 1
	}
	lost := stream.Truncation{Partition: b.Partition, From: t.lostUpTo(first), To: first.Offset - 1}
	if lost.From == 0 || lost.To < 0 || t.retired.Load() {
		return nil
	}
	var known bool
	err := a.withStore(ctx, "reading the store", func(ctx context.Context) (err error) {
		known, err = a.entities(t.m).KnowsTruncation(ctx, lost.Partition, lost.To)
		return err
	})
	if err == nil && !known {
		a.log.Error("the log has lost records that were read", "machine", t.m.Name, "partition", lost.Partition.String(), "from", lost.From, "to", lost.To)
		err = a.keepTruncation(ctx, t.m, lost)
	}
	if err != nil {
		return err
	}
	a.mu.Lock()
	t.consumed = slices.DeleteFunc(t.consumed, func(s store.Span) bool { return s.Parted(first) })
	a.mu.Unlock()
	return a.persist(ctx, "reading the store", func() error { return a.refreshEras(ctx) })
}
