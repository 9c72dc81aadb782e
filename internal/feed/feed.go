// Package feed is a finite stream.Source, for records that come from a file or
// a test in place of a broker.
package feed

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	batchRecords = 256
	batchBytes   = 1 << 20
)

// Source delivers records in the order given, as if each topic had one partition,
// whatever positions they bear. It has no checkpoints to resume from.
type Source struct {
	// Topic delivers the records whose own topic the consumer does not read.
	Topic string
	// Next returns the next record, or io.EOF.
	Next func() (stream.Record, error)

	ended atomic.Bool
}

// Group implements stream.Source.
func (s *Source) Group() string { return "" }

// Ends implements stream.Source. Until the last record has been read, any may be on its way.
func (s *Source) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	if s.ended.Load() {
		return nil, nil
	}
	return map[stream.Partition]stream.Offset{{}: math.MaxInt64}, nil
}

// Run implements stream.Source. It returns once every record that it read has a
// durable outcome, even if reading then failed.
func (s *Source) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	s.ended.Store(false)
	defer s.ended.Store(true)
	start := map[stream.Partition]stream.Checkpoint{{Topic: s.Topic}: {}}
	for _, topic := range topics {
		start[stream.Partition{Topic: topic}] = stream.Checkpoint{}
	}
	assignment, err := sink.Assign(ctx, start)
	if err != nil {
		return err
	}
	// A deadline would tell Close to give up early.
	closing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	defer assignment.Close(closing)
	for {
		records, readErr := s.read()
		for _, batch := range s.batches(records, topics) {
			if err := assignment.Deliver(ctx, batch); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// batches cuts records wherever the topic that delivers them changes.
func (s *Source) batches(records []stream.Record, topics []string) []stream.Batch {
	batches := []stream.Batch{{Partition: stream.Partition{Topic: s.Topic}}}
	first := 0
	for i := range records {
		topic := records[i].Partition.Topic
		if !slices.Contains(topics, topic) {
			topic = s.Topic
		}
		if topic != batches[len(batches)-1].Partition.Topic {
			batches, first = append(batches, stream.Batch{Partition: stream.Partition{Topic: topic}}), i
		}
		batches[len(batches)-1].Records = records[first : i+1 : i+1]
	}
	return batches
}

func (s *Source) read() ([]stream.Record, error) {
	records := make([]stream.Record, 0, batchRecords)
	for size := 0; len(records) < batchRecords && size < batchBytes; {
		r, err := s.Next()
		if err != nil {
			return records, err
		}
		records, size = append(records, r), size+r.Size()
	}
	return records, nil
}
