package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	topic      = "doors"
	group      = "simulation"
	partitions = 3
)

// broker is a topic and a group.
type broker struct {
	logs      [partitions][]logged
	committed [partitions]stream.Offset
	// rewound partitions are read from the start by their next owner.
	rewound [partitions]bool
	readers [partitions]int
	members []*process
	shift   int
	// appended and rebalanced are closed, and replaced, when that happens.
	appended, rebalanced chan struct{}
}

// logged is a record in a log. Its event is nil if it is malformed.
type logged struct {
	*event
	at time.Time
	// formerly says that it has the former name of its type.
	formerly bool
}

func partitionID(i int) stream.Partition { return stream.Partition{Topic: topic, Index: int32(i)} }

func announce(signal *chan struct{}) {
	close(*signal)
	*signal = make(chan struct{})
}

func (b *broker) append(partition int, e *event, formerly bool) {
	if b.logs[partition] = append(b.logs[partition], logged{e, time.Now(), formerly}); e != nil {
		e.expose()
	}
	announce(&b.appended)
}

// rebalance deals the partitions again, after one member joins or leaves or none.
func (b *broker) rebalance(join, leave *process) {
	b.members = slices.DeleteFunc(b.members, func(p *process) bool { return p == leave || p == join })
	if b.shift++; join != nil {
		b.members = append(b.members, join)
	}
	announce(&b.rebalanced)
}

func (b *broker) share(p *process) (owned []int) {
	for i := range partitions {
		if len(b.members) > 0 && b.members[(i+b.shift)%len(b.members)] == p {
			owned = append(owned, i)
		}
	}
	return owned
}

// source is one process's connection to the broker. Where there are faults, a
// rebalance does not wait for former owners, so they overlap with the new ones.
type source struct{ *process }

func (source) Group() string { return group }

func (s source) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	ends := map[stream.Partition]stream.Offset{}
	for i, log := range s.broker.logs {
		ends[partitionID(i)] = stream.Offset(len(log))
	}
	return ends, s.link.step()
}

func (s source) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	b := &s.broker
	b.rebalance(s.process, nil)
	defer b.rebalance(nil, s.process)
	for s.await(ctx, 20*time.Millisecond, s.mayRead) {
		if err := s.serve(ctx, sink); err != nil {
			return err
		}
	}
	return nil
}

func (s source) mayRead() bool {
	return s.kind == stormy || !slices.ContainsFunc(s.broker.share(s.process), func(i int) bool { return s.broker.readers[i] > 0 })
}

// serve reads the process's partitions until the next rebalance.
func (s source) serve(ctx context.Context, sink stream.Sink) error {
	b := &s.broker
	owned, revoked := b.share(s.process), b.rebalanced
	for _, i := range owned {
		b.readers[i]++
		defer func() { b.readers[i]-- }()
	}
	stored, err := sink.Checkpoints(ctx)
	if err != nil {
		return err
	}
	start := map[stream.Partition]stream.Checkpoint{}
	for _, i := range owned {
		if b.rewound[i] {
			b.rewound[i], b.committed[i] = false, 0
		}
		start[partitionID(i)] = stream.Checkpoint{Offset: min(b.committed[i], stored[partitionID(i)].Offset)}
	}
	a, err := sink.Assign(ctx, start)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	ended := make(chan struct{}, partitions)
	for _, i := range owned {
		s.runtime.Go(func() {
			s.read(reading, a, i, start[partitionID(i)].Offset)
			ended <- struct{}{}
		})
	}
	for !s.Wait(ctx, revoked, 150*time.Millisecond) && ctx.Err() == nil {
		s.commit(a.Safe())
	}
	s.Wait(ctx, nil, s.lag()) // until it notices
	stop()
	for range owned {
		s.Wait(context.Background(), ended, 0)
	}
	patience := 3 * time.Second
	if s.kind == stormy {
		patience /= 10
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	a.Close(closing)
	s.commit(a.Safe())
	return nil
}

func (s source) read(ctx context.Context, a stream.Assignment, partition int, next stream.Offset) {
	for id := partitionID(partition); ctx.Err() == nil; s.sleep(s.lag() / 10) {
		tail, appended := s.broker.logs[partition][next:], s.broker.appended
		b := stream.Batch{Partition: id, End: next + stream.Offset(len(tail))}
		for _, r := range tail[:min(len(tail), 1+s.roll(8+len(tail)))] {
			record := stream.Record{Value: []byte("{")}
			if r.event != nil {
				record = r.record(r.formerly)
			}
			record.Partition, record.Offset = id, next
			b.Records, next = append(b.Records, record), next+1
		}
		if b.Next = next; a.Deliver(ctx, b) != nil {
			return
		}
		if s.bug == earlyOffsets {
			s.commit(map[stream.Partition]stream.Offset{id: next})
		}
		if len(tail) == 0 {
			s.Wait(ctx, appended, 0)
		}
	}
}

// commit takes even a former owner's word: it too must only report what is safe.
// Once the store has lost commits, only its own checkpoints can be held to that.
func (s source) commit(offsets map[stream.Partition]stream.Offset) {
	for i := range partitions {
		if from, to := s.broker.committed[i], offsets[partitionID(i)]; to > from {
			if s.broker.committed[i] = to; s.incarnation == 0 {
				s.requireDurable(i, from, to)
			}
		}
	}
}
