package stream

import (
	"context"
	"errors"
)

// A [Publisher] wraps these errors, so that its caller knows how much is held up.
var (
	// ErrNoTopic means that a topic does not exist. A [Source] may return it too.
	ErrNoTopic = errors.New("no such topic")
	// ErrTooLarge means that one record is over a limit, and others may pass.
	ErrTooLarge = errors.New("record is too large")
	// ErrUnavailable means that a broker or a partition is out of reach, through
	// no fault of any record.
	ErrUnavailable = errors.New("unavailable")
)

// Publisher writes records to a broker.
type Publisher interface {
	// Publish sends each record to the topic in its Partition.Topic, choosing
	// the partition by key and keeping each key's records in order. It returns
	// nil once the broker has acknowledged all of them. After an error any of
	// them may have been written.
	Publish(ctx context.Context, records ...Record) error
}

// Partitioner is a [Publisher] that says where it sends each key. A relay then
// publishes to each partition by itself, so that none holds up another. A
// wrapper of such a publisher should pass the method on.
type Partitioner interface {
	// Partitions returns the number of a topic's partitions, and a function that
	// gives a key's, from 0 to n-1. That must not change while n stays the same.
	Partitions(ctx context.Context, topic string) (n int, of func(key []byte) int, err error)
}
