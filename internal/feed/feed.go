// Package feed is a finite stream.Source, for records that come from a file or
// a test in place of a broker.
package feed

import (
	"context"
	"errors"
	"io"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	batchRecords = 256
	batchBytes   = 1 << 20
)

// Source delivers records as one partition of Topic, whatever positions they
// bear. It has no checkpoints to resume from.
type Source struct {
	Topic string
	// Next returns the next record, or io.EOF.
	Next func() (stream.Record, error)
}

// Group implements stream.Source.
func (s *Source) Group() string { return "" }

// Ends implements stream.Source. Nothing is ever on its way.
func (s *Source) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	return nil, nil
}

// Run implements stream.Source. It returns once every record that it read has a
// durable outcome, even if reading then failed.
func (s *Source) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	partition := stream.Partition{Topic: s.Topic}
	assignment, err := sink.Assign(ctx, map[stream.Partition]stream.Checkpoint{partition: {}})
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
		if err := assignment.Deliver(ctx, stream.Batch{Partition: partition, Records: records}); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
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
