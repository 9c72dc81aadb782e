package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// A machine that is behind its group, since it was added later or is being rebuilt, has its
// partitions read for it alone. In each it joins the others once it has come as far as they.

// place gives a machine new tracks, and has those read that are behind.
func (a *assignment) place(m *Machine, in *era, places store.Places) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var behind []*track
	for _, part := range a.ordered {
		if !slices.Contains(m.Topics, part.id.Topic) {
			continue
		}
		t := newTrack(m, in, part, places[part.id])
		// A delivery may be going through the old list.
		if part.tracks = append(slices.DeleteFunc(slices.Clone(part.tracks), func(old *track) bool { return old.m == m }), t); t.catchesUp() {
			behind = append(behind, t)
		}
	}
	if len(behind) == 0 || a.reading.Err() != nil {
		return
	}
	source, able := a.Source.(stream.Rereader)
	if !able {
		a.end(fatal{fmt.Errorf("machine %q is behind its group in %v, and the source is no stream.Rereader", m.Name, behind[0].part.id)})
		return
	}
	ctx, cancel := context.WithCancel(a.reading)
	a.catchUps[m] = cancel
	a.log.Info("a machine is behind its group, and reads by itself until it has caught up", "machine", m.Name, "partitions", len(behind))
	a.readers.start(func() {
		defer cancel()
		_ = a.persist(ctx, "catching up", func() error { return a.catchUp(ctx, source, m, behind) }) // it fails only when ctx ends
	})
}

// retire has the machine take no more records by its present tracks.
func (a *assignment) retire(m *Machine) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cancel := a.catchUps[m]; cancel != nil {
		cancel()
	}
	for _, part := range a.ordered {
		for _, t := range part.tracks {
			if t.m == m {
				t.retired.Store(true)
				t.behind = true
			}
		}
	}
}

var errCaughtUp = errors.New("caught up")

func (a *assignment) catchUp(ctx context.Context, source stream.Rereader, m *Machine, tracks []*track) error {
	starts, err := source.Starts(ctx, m.Topics)
	if err != nil {
		return err
	}
	from, reading := store.Checkpoints{}, map[stream.Partition]*track{}
	for _, t := range tracks {
		if err := a.skipTo(ctx, t, starts[t.part.id].Offset); err != nil {
			return err
		}
		a.mu.Lock()
		if t.catchesUp() {
			reading[t.part.id] = t
			from[t.part.id] = stream.Checkpoint{Offset: t.next, TopicID: t.part.topicID, Term: t.at().Term}
		}
		a.mu.Unlock()
	}
	if len(from) == 0 {
		return nil
	}
	left := len(from)
	err = source.Reread(ctx, from, func(b stream.Batch) error {
		switch done, err := a.deliverBehind(ctx, reading[b.Partition], &b); {
		case !done:
			return err
		case a.countDown(&left):
			return errCaughtUp
		}
		return nil
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return errors.Join(err, ctx.Err())
}

func (a *assignment) countDown(n *int) (zero bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*n--
	return *n == 0
}

// skipTo moves a track up to the earliest record that there is. That is where a new one begins.
func (a *assignment) skipTo(ctx context.Context, t *track, earliest stream.Offset) error {
	a.mu.Lock()
	lost := stream.Truncation{Partition: t.part.id, From: t.next, To: min(earliest, t.limit)}
	if t.low == unplaced {
		t.low, t.saved.Offset, t.next, lost.From = earliest, earliest-1, earliest, earliest
	}
	reads := t.catchesUp()
	a.mu.Unlock()
	if !reads || lost.From >= lost.To {
		return nil
	}
	a.log.Error("the log has let records go that a machine had yet to read; it goes on without them",
		"machine", t.m.Name, "partition", lost.Partition.String(), "from", lost.From, "to", lost.To)
	err := a.keepTruncation(ctx, t.m, lost)
	if err == nil {
		a.admit(t, 0, nil, lost.To)
	}
	return err
}

// goBack moves a track to where its log has parted from what it had read, if a batch shows that.
func (a *assignment) goBack(ctx context.Context, t *track, b *stream.Batch) error {
	a.mu.Lock()
	lost, reads := stream.Truncation{Partition: b.Partition, From: t.next, To: b.Next}, t.catchesUp()
	a.mu.Unlock()
	if len(b.Records) > 0 {
		lost.To = b.Records[0].Offset
	}
	if !reads || lost.To >= lost.From {
		return nil
	}
	if err := a.keepTruncation(ctx, t.m, lost); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t.next = lost.To
	return nil
}

// deliverBehind takes a batch that was read for a track alone, and reports whether it was the last.
func (a *assignment) deliverBehind(ctx context.Context, t *track, b *stream.Batch) (done bool, err error) {
	if err := a.goBack(ctx, t, b); err != nil {
		return false, err
	}
	a.mu.Lock()
	if !t.catchesUp() || t.retired.Load() {
		a.mu.Unlock()
		return false, ctx.Err()
	}
	t.doubted = false
	joins := b.Next >= t.part.next
	if joins {
		t.behind, t.joined, t.overtook, t.handover = false, t.part.next, b.Next, make(chan struct{})
		defer close(t.handover)
	}
	a.mu.Unlock()
	if err = a.take(ctx, t, b, b.Records, true); err != nil && joins {
		t.retired.Store(true) // nothing may follow a part of a batch
	}
	return err == nil && (joins || b.Next >= t.limit), err
}
