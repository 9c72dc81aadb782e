package stream

import "context"

// Rereader is a [Source] that can also read apart from its group. A machine needs one to
// catch up with the others on its topics, and to be rebuilt. A wrapper of such a source
// should pass the methods on. They may be called during Run.
type Rereader interface {
	// Starts returns the earliest offset that each partition of the topics still has.
	Starts(ctx context.Context, topics []string) (map[Partition]Checkpoint, error)
	// Compacted returns those of the topics from which records may vanish that are not the earliest.
	Compacted(ctx context.Context, topics []string) ([]string, error)
	// Reread delivers partitions from their checkpoints on, or from where a log has
	// parted from one, until ctx ends or something fails. It delivers each at least
	// once, if only to report its end. Calls for different partitions may be
	// concurrent, and none is under way once it has returned.
	Reread(ctx context.Context, from map[Partition]Checkpoint, deliver func(Batch) error) error
}
