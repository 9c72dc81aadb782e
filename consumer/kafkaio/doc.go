// Package kafkaio connects a consumer to Kafka. A [Source] reads committed
// records as a member of a consumer group; a [Publisher] writes keyed records.
// Neither ever creates a topic. Trouble that they ride out is logged through
// [log/slog.Default].
//
// # Who reads a partition
//
// Partitions of the same number, in all topics, go to the same member, so an
// entity's topics meet in one process if they are partitioned alike. A rebalance
// moves only as many as it takes to even out the load.
//
// # Where a partition resumes
//
// Offsets are kept twice: in the group, marked as this package's by their
// commit metadata, and as checkpoints in the store. The first row that fits
// decides.
//
//	group's offset   checkpoint   resume from
//	not marked       any          the group's: someone set it on purpose
//	any              none         the earliest: the store is new or restored
//	none             present      the checkpoint
//	marked           present      the lower of the two
//
// The starting offset is committed, marked, before any record is delivered, so
// an operator's offset wins once. An offset that the partition no longer has,
// or a checkpoint from an earlier topic of the same name, ends Run with an
// [OffsetError] that gives the command to carry on with.
//
// A partition whose leader does not answer waits by itself, while the others
// are read.
//
// # When a log is cut back
//
// After an unclean election a log may lack records that were read, and hold new
// ones at their offsets. Checkpoints and commits therefore name the leader that
// wrote their last record, and each new leader is asked where that one's records
// end. If that is earlier, the source logs it, tells a [stream.TruncationSink],
// and reads on from where the logs diverge. This needs Kafka 2.4.
//
// # Limits
//
// A group cannot be shared with other kinds of client, whose partitions' events
// would never reach the store. Whichever joins second is refused, except that a
// client of Kafka 4's new group protocol can take a group over during a
// rebalance, which ends Run with an error.
//
// Recreated topics are recognized from Kafka 2.8 on, and from 3.1 on before any
// of their records is delivered. Message formats from before Kafka 0.11 end Run
// with an error.
//
// A record over 17 MiB, or with over 10,000 headers, is delivered cut short and
// listed in [stream.Batch.Unreadable]. It is never in memory whole.
package kafkaio
