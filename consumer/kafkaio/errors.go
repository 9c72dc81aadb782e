package kafkaio

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/inorder/inorder/internal/words"
)

var (
	// ErrNoKey means that a record to publish has a null or empty key.
	ErrNoKey = errors.New("record has no key")
	// ErrOutOfRange is the cause of an [OffsetError] when retention, deletion or
	// truncation has removed the place to read from.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrRecreated is the cause of an [OffsetError] when the topic is not the
	// one that the offsets belong to.
	ErrRecreated = errors.New("deleted and created again")
)

// OffsetError means that a source cannot go on from where it stopped, so events
// may have been lost. It will not until an operator resets the offsets.
type OffsetError struct {
	// Cause is ErrOutOfRange or ErrRecreated.
	Cause error
	Topic string
	// Partitions lists those affected. Nil means all.
	Partitions []int32
	// Command is the shell command that accepts the loss, and makes the group
	// read what those partitions now hold.
	Command string
	detail  string
}

func (e *OffsetError) Error() string {
	return fmt.Sprintf("topic %s: %v (%s), so events may be lost. "+
		"To carry on from the earliest records, stop every consumer of the group and run: %s",
		e.Topic, e.Cause, e.detail, e.Command)
}

func (e *OffsetError) Unwrap() error { return e.Cause }

func (s *Source) offsetError(cause error, topic string, partitions []int32, detail string) *OffsetError {
	target, separator := topic, ":"
	for _, index := range partitions {
		target += separator + strconv.Itoa(int(index))
		separator = ","
	}
	command := fmt.Sprintf("kafka-consumer-groups.sh --bootstrap-server %s --group %s --topic %s --reset-offsets --to-earliest --execute",
		words.Shell(s.bootstrap), words.Shell(s.group), words.Shell(target))
	if s.secured {
		command += " --command-config client.properties"
	}
	return &OffsetError{Cause: cause, Topic: topic, Partitions: partitions, Command: command, detail: detail}
}

// checkIdentity returns an error if a topic's id has changed. An empty id says
// nothing either way.
func (s *Source) checkIdentity(topic, was, is string) error {
	if was == "" || is == "" || was == is {
		return nil
	}
	return s.offsetError(ErrRecreated, topic, nil, fmt.Sprintf("its id was %s and is %s", was, is))
}
