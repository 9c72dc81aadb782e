package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

// shopLog is a partition that can be cut, with its group's offset.
type shopLog struct {
	entries []shopEntry
	term    stream.Term
	// byHand says that an operator has set committed, which then wins over the store.
	committed stream.Checkpoint
	byHand    bool
}

type shopEntry struct {
	*sale
	term stream.Term
	at   time.Time
	// late says that it is a copy which was sent on a night.
	late bool
}

// holds returns how much of what was read up to a checkpoint is still there.
func (l *shopLog) holds(at stream.Checkpoint) stream.Offset {
	end := slices.IndexFunc(l.entries, func(e shopEntry) bool { return at.Term != 0 && e.term > at.Term })
	if end < 0 {
		end = len(l.entries)
	}
	return min(at.Offset, stream.Offset(end))
}

func checkpointIn(entries []shopEntry, offset stream.Offset, topicID string) stream.Checkpoint {
	at := stream.Checkpoint{Offset: offset, TopicID: topicID}
	if offset > 0 {
		at.Term = entries[offset-1].term
	}
	return at
}

func (s *shop) publish(e *sale) {
	partition := e.partition
	if e.published && e.order.spread {
		partition = s.roll(partitions)
	}
	l := &s.logs[partition]
	s.tell("%v is published at %d/%d", e, partition, len(l.entries))
	s.appends++ // so that no two have the same time
	l.entries, e.published = append(l.entries, shopEntry{e, l.term, s.began.Add(s.appends * time.Millisecond), e.order.resent && e.published}), true
	announce(&s.appended)
}

// regroup starts the group's next generation, after one member joins or leaves or none.
func (s *shop) regroup(join, leave *till) {
	s.members = slices.DeleteFunc(s.members, func(t *till) bool { return t == leave || t == join })
	if s.generation++; join != nil {
		s.members = append(s.members, join)
	}
	announce(&s.regrouped)
}

// seek sets the group's offsets by hand.
func (s *shop) seek(to func(*shopLog) int) {
	for i := range s.logs {
		l := &s.logs[i]
		l.committed, l.byHand = stream.Checkpoint{Offset: stream.Offset(to(l)), TopicID: s.topicID}, true
		s.tell("the group is moved to %d/%d", i, l.committed.Offset)
	}
	s.regroup(nil, nil)
}

// shopSource is a till's stream.Source and stream.Rereader. It resumes as the one for Kafka
// does. A rebalance does not wait for former owners, but the group takes no offset of theirs.
type shopSource struct{ *till }

func (shopSource) Group() string { return group }

func (s shopSource) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	ends := map[stream.Partition]stream.Offset{}
	for i, l := range s.logs {
		ends[partitionID(i)] = stream.Offset(len(l.entries))
	}
	return ends, s.link.step()
}

func (s shopSource) Starts(context.Context, []string) (map[stream.Partition]stream.Checkpoint, error) {
	starts := map[stream.Partition]stream.Checkpoint{}
	for i := range s.logs {
		starts[partitionID(i)] = stream.Checkpoint{TopicID: s.topicID}
	}
	return starts, s.link.step()
}

func (s shopSource) Compacted(context.Context, []string) ([]string, error) {
	s.planned = true
	return nil, s.link.step()
}

func (s shopSource) Reread(ctx context.Context, from map[stream.Partition]stream.Checkpoint, deliver func(stream.Batch) error) error {
	s.saw("a machine reads by itself")
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	start := map[int][]shopEntry{}
	for p, at := range from {
		l := &s.logs[p.Index]
		start[int(p.Index)] = l.entries[:l.holds(at)]
	}
	s.readAll(ctx, start, end, func(b stream.Batch) error {
		if s.fault(30) {
			return errInjected
		}
		return deliver(b)
	})
	return context.Cause(ctx)
}

// readAll delivers what follows the entries in read, and adds it to them, until ctx ends.
func (s shopSource) readAll(ctx context.Context, read map[int][]shopEntry, end func(error), deliver func(stream.Batch) error) {
	ended := make(chan struct{}, partitions)
	for i := range partitions {
		if _, ours := read[i]; ours {
			s.runtime.Go(func() {
				end(s.readOne(ctx, i, read, deliver))
				ended <- struct{}{}
			})
		}
	}
	for range read {
		s.Wait(context.Background(), ended, 0)
	}
}

func (s shopSource) readOne(ctx context.Context, i int, read map[int][]shopEntry, deliver func(stream.Batch) error) error {
	for l := &s.logs[i]; ctx.Err() == nil; s.sleep(s.lag() / 10) {
		next, appended := len(read[i]), s.appended
		if at := checkpointIn(read[i], stream.Offset(next), ""); l.holds(at) < at.Offset {
			return errInjected
		}
		b, left := stream.Batch{Partition: partitionID(i), End: stream.Offset(len(l.entries))}, len(l.entries)-next
		for _, e := range l.entries[next : next+min(left, 1+s.roll(12))] {
			if e.term != l.entries[len(read[i])].term {
				break
			}
			if e.late {
				e.order.readSince = append(e.order.readSince, s.since)
			}
			r := e.record()
			r.Partition, r.Offset, r.Time = b.Partition, stream.Offset(next), e.at
			b.Records, next = append(b.Records, r), next+1
		}
		b.Next, read[i] = stream.Offset(next), l.entries[:next]
		b.Term = checkpointIn(read[i], b.Next, "").Term
		if err := deliver(b); err != nil {
			return err
		}
		if left == 0 {
			s.Wait(ctx, appended, 0)
		}
	}
	return ctx.Err()
}

func (s shopSource) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	defer s.regroup(nil, s.till)
	for ctx.Err() == nil {
		if !slices.Contains(s.members, s.till) {
			s.regroup(s.till, nil)
		}
		if err := s.serve(ctx, sink); err != nil {
			return err
		}
	}
	return nil
}

// serve reads the till's partitions until the next generation, or until a log is cut.
func (s shopSource) serve(ctx context.Context, sink stream.Sink) error {
	generation, revoked := s.generation, s.regrouped
	s.reads, s.since = generation, s.now()
	read, a, err := s.resume(ctx, sink)
	if err != nil {
		return err
	}
	commit := func() {
		for p, safe := range a.Safe() {
			if l := &s.logs[p.Index]; generation == s.generation && !s.link.cut {
				l.committed, l.byHand = checkpointIn(read[int(p.Index)], safe, s.topicID), false
			}
		}
	}
	commit()
	reading, end := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	s.runtime.Go(func() {
		defer close(ended)
		s.readAll(reading, read, end, func(b stream.Batch) error { return a.Deliver(reading, b) })
	})
	for !s.Wait(reading, revoked, s.commitEvery) && reading.Err() == nil {
		commit()
	}
	s.Wait(ctx, nil, s.lag()) // until it notices
	end(nil)
	s.Wait(context.Background(), ended, 0)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 300*time.Millisecond)
	defer cancel()
	a.Close(closing)
	commit()
	return nil
}

// resume returns the entries before where the till starts in each of its partitions.
func (s shopSource) resume(ctx context.Context, sink stream.Sink) (read map[int][]shopEntry, a stream.Assignment, err error) {
	owners, shift := slices.Clone(s.members), s.generation
	stored, err := sink.Checkpoints(ctx)
	if err != nil {
		return nil, nil, err
	}
	read, start := map[int][]shopEntry{}, map[stream.Partition]stream.Checkpoint{}
	for i := range s.logs {
		if owners[(i+shift)%len(owners)] != s.till {
			continue
		}
		l, id := &s.logs[i], partitionID(i)
		claims := []stream.Checkpoint{l.committed}
		if !l.byHand {
			claims = append(claims, stored[id])
		}
		from, lost := stream.Offset(len(l.entries)), stream.Truncation{Partition: id}
		for _, claim := range claims {
			if from = min(from, l.holds(claim)); l.holds(claim) < claim.Offset {
				lost.From, lost.To = claim.Offset, l.holds(claim)
			}
		}
		if read[i], start[id] = l.entries[:from], checkpointIn(l.entries, from, s.topicID); lost.From > 0 {
			s.saw("a log that was read is cut")
			err := sink.(stream.TruncationSink).Truncated(ctx, lost)
			if s.reportedLate = s.reportedLate || s.planned; err != nil {
				return nil, nil, err
			}
		}
	}
	a, err = sink.Assign(ctx, start)
	s.tell("t%d is assigned %v", s.id, start)
	return read, a, err
}
