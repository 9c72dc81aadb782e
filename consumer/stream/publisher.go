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
)

// Publisher writes records to a broker.
type Publisher interface {
	// Publish sends each record to the topic in its Partition.Topic, choosing
	// the partition by key and keeping each key's records in order. It returns
	// nil once the broker has acknowledged all of them. After an error any of
	// them may have been written.
	Publish(ctx context.Context, records ...Record) error
}
