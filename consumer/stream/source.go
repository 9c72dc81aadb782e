package stream

import "context"

// Source feeds a consumer.
type Source interface {
	// Group names the consumer group. A source with no group, such as a file,
	// returns "" and gets no checkpoints.
	Group() string
	// Run delivers the topics' records to sink until ctx ends or a finite
	// source is exhausted, closes its assignment, and returns nil. It rides out
	// outages, so an error means that someone must act. Run may be called again
	// after it has returned.
	Run(ctx context.Context, topics []string, sink Sink) error
	// Ends returns the offset after the last record now in each partition of
	// the topics, open transactions included. It may be called during Run.
	Ends(ctx context.Context, topics []string) (map[Partition]Offset, error)
}

// Checkpoint is the place to resume a partition from.
type Checkpoint struct {
	// Offset is the first offset that may lack a durable outcome.
	Offset Offset
	// TopicID tells a recreated topic from the one that Offset belongs to. It
	// is empty if the broker has no such notion.
	TopicID string
	// Term is the [Batch.Term] of the last record before Offset, or 0 if that is
	// unknown. It tells whether the log still holds the records that were read.
	Term Term
}

// Term numbers a partition's leaders from 1. It is Kafka's leader epoch plus one.
type Term int32

// Truncation is a log that lost records after they had been read, as in an
// unclean leader election.
type Truncation struct {
	Partition Partition
	// From is how far it had been read, and To where the old and the new log part.
	From, To Offset
}

// TruncationSink is a [Sink] that wants to know about truncations.
type TruncationSink interface {
	// Truncated is called before the Assign that goes back to t.To. It waits out a
	// store outage, and fails only when ctx ends.
	Truncated(ctx context.Context, t Truncation) error
}

// Sink is the consumer as a Source sees it. Its methods wait out a store
// outage, and fail only when ctx ends.
type Sink interface {
	// Checkpoints returns what the store holds for the source's group.
	Checkpoints(ctx context.Context) (map[Partition]Checkpoint, error)
	// Assign announces the partitions that the source is about to read, perhaps
	// none, and records where it starts in each. The source closes one
	// assignment before it asks for the next.
	Assign(ctx context.Context, start map[Partition]Checkpoint) (Assignment, error)
}

// Batch is a run of one partition's records in offset order. Offsets may skip,
// and a batch with no records still reports progress.
type Batch struct {
	Partition Partition
	Records   []Record
	// Next is the offset that the source will read next.
	Next Offset
	// End is the offset after the last record that could be read now.
	End Offset
	// Term is that of the leader which wrote the last of the offsets before Next,
	// and all of Records. It is 0 if the source does not know.
	Term Term
	// Unreadable says why some of Records, which are then cut short, could not be
	// read whole. They are kept as malformed.
	Unreadable map[Offset]error
}

// Assignment is a set of partitions being read.
type Assignment interface {
	// Deliver takes ownership of a batch. It blocks while the consumer has no
	// room, and fails only when ctx ends, having perhaps taken part of the
	// batch. Calls for different partitions may be concurrent.
	Deliver(ctx context.Context, b Batch) error
	// Safe returns the offsets that may be committed: every record before them
	// has a durable outcome. It also works after Close.
	Safe() map[Partition]Offset
	// Close gives the partitions up, after the last Deliver has returned. It
	// lets work under way finish until ctx ends, and abandons the rest to the
	// next owner.
	Close(ctx context.Context)
}
