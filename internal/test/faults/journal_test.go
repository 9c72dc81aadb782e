package faults

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

// journal is a source of one partition in memory, for faults in which the broker
// plays no part. It resumes from the store's checkpoint, and any number of
// consumers may read it at once.
type journal struct {
	partition stream.Partition
	group     string

	mu      sync.Mutex
	records []stream.Record
	grown   chan struct{}
}

func newJournal() *journal {
	return &journal{partition: stream.Partition{Topic: "orders"}, group: "shop", grown: make(chan struct{})}
}

// send appends events, which are delivered in one batch.
func (j *journal) send(events ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, event := range events {
		r := record(event)
		r.Partition, r.Offset = j.partition, stream.Offset(len(j.records))
		j.records = append(j.records, r)
	}
	close(j.grown)
	j.grown = make(chan struct{})
}

func (j *journal) from(offset stream.Offset) (stream.Batch, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	end := stream.Offset(len(j.records))
	return stream.Batch{Partition: j.partition, Records: slices.Clone(j.records[offset:]), Next: end, End: end}, j.grown
}

func (j *journal) Group() string { return j.group }

func (j *journal) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	b, _ := j.from(0)
	return map[stream.Partition]stream.Offset{j.partition: b.End}, nil
}

func (j *journal) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	stored, err := sink.Checkpoints(ctx)
	if err != nil {
		return err
	}
	start := stored[j.partition]
	assignment, err := sink.Assign(ctx, map[stream.Partition]stream.Checkpoint{j.partition: start})
	if err != nil {
		return err
	}
	for next := start.Offset; err == nil; {
		b, grown := j.from(next)
		if next, err = b.Next, assignment.Deliver(ctx, b); err == nil {
			err = wait(ctx, grown)
		}
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	assignment.Close(closing)
	return err
}

// reading gives a member the partition with that index to itself.
func reading(index int) (*journal, func(*setup)) {
	j := newJournal()
	j.partition.Index = int32(index)
	return j, func(s *setup) { s.Source = j }
}
