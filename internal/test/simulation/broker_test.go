package simulation

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

// broker is a topic and a group. A rebalance does not wait for former owners, so
// they overlap with the new ones.
type broker struct {
	mu        sync.Mutex
	logs      [partitions][]sent
	committed [partitions]stream.Offset
	members   []*process
	shift     int
	// appended and rebalanced are closed, and replaced, when that happens.
	appended, rebalanced chan struct{}
}

func newBroker() *broker {
	return &broker{appended: make(chan struct{}), rebalanced: make(chan struct{})}
}

func partitionID(i int) stream.Partition { return stream.Partition{Topic: topic, Index: int32(i)} }

func (b *broker) append(r sent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.record.Partition, r.record.Offset = partitionID(r.partition), stream.Offset(len(b.logs[r.partition]))
	r.record.Time = time.Now()
	b.logs[r.partition] = append(b.logs[r.partition], r)
	close(b.appended)
	b.appended = make(chan struct{})
}

// rebalance deals the partitions again, after one member joins or leaves or none.
func (b *broker) rebalance(join, leave *process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.members = slices.DeleteFunc(b.members, func(p *process) bool { return p == leave || p == join })
	if join != nil {
		b.members = append(b.members, join)
	}
	b.shift++
	close(b.rebalanced)
	b.rebalanced = make(chan struct{})
}

func (b *broker) share(p *process) (offsets map[int]stream.Offset, revoked chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	offsets = map[int]stream.Offset{}
	for i := range partitions {
		if len(b.members) > 0 && b.members[(i+b.shift)%len(b.members)] == p {
			offsets[i] = b.committed[i]
		}
	}
	return offsets, b.rebalanced
}

func (b *broker) tail(partition int, from stream.Offset) ([]sent, chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.logs[partition][from:], b.appended
}

// commit returns the records that the new offset passes.
func (b *broker) commit(partition int, offset stream.Offset) (passed []sent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offset > b.committed[partition] {
		passed, b.committed[partition] = b.logs[partition][b.committed[partition]:offset], offset
	}
	return passed
}

func (b *broker) drained() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, log := range b.logs {
		if int(b.committed[i]) < len(log) {
			return false
		}
	}
	return true
}

// source is one process's connection to the broker.
type source struct{ *process }

func (source) Group() string { return "simulation" }

func (source) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	panic("no gap is skipped in the simulation")
}

func (s source) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	s.broker.rebalance(s.process, nil)
	defer s.broker.rebalance(nil, s.process)
	for ctx.Err() == nil {
		offsets, revoked := s.broker.share(s.process)
		stored, err := sink.Checkpoints(ctx)
		if err != nil {
			return err
		}
		start := map[stream.Partition]stream.Checkpoint{}
		for i, offset := range offsets {
			if s.bug != earlyOffsets {
				offset = min(offset, stored[partitionID(i)].Offset)
			}
			start[partitionID(i)] = stream.Checkpoint{Offset: offset}
		}
		assignment, err := sink.Assign(ctx, start)
		if err != nil {
			return err
		}
		s.serve(ctx, assignment, start, revoked)
	}
	return nil
}

func (s source) serve(ctx context.Context, a stream.Assignment, start map[stream.Partition]stream.Checkpoint, revoked chan struct{}) {
	reading, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	for id, at := range start {
		readers.Go(func() { s.read(reading, a, id, at.Offset) })
	}
	for serving := true; serving; {
		select {
		case <-time.After(150 * time.Millisecond):
			s.commit(a.Safe())
		case <-revoked:
			serving = false
			time.Sleep(s.lag()) // until it notices
		case <-ctx.Done():
			serving = false
		}
	}
	stop()
	readers.Wait()
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 300*time.Millisecond)
	defer cancel()
	a.Close(closing)
	s.commit(a.Safe())
}

func (s source) read(ctx context.Context, a stream.Assignment, id stream.Partition, next stream.Offset) {
	for ctx.Err() == nil {
		tail, appended := s.broker.tail(int(id.Index), next)
		b := stream.Batch{Partition: id, End: next + stream.Offset(len(tail))}
		for _, r := range tail[:min(len(tail), 1+s.roll(8))] {
			b.Records = append(b.Records, r.record)
		}
		next += stream.Offset(len(b.Records))
		if b.Next = next; a.Deliver(ctx, b) != nil {
			return
		}
		if s.bug == earlyOffsets {
			s.commit(map[stream.Partition]stream.Offset{id: next})
		}
		if len(tail) == 0 {
			select {
			case <-appended:
			case <-ctx.Done():
			}
		}
		time.Sleep(s.lag() / 10)
	}
}

// commit takes even a former owner's word: it too must only report what is safe.
func (s source) commit(offsets map[stream.Partition]stream.Offset) {
	for id, offset := range offsets {
		for _, r := range s.broker.commit(int(id.Index), offset) {
			s.requireDurable(r)
		}
	}
}
