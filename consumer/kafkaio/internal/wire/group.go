package wire

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go/protocol/findcoordinator"

	"github.com/inorder/inorder/consumer/stream"
)

// Coordinator returns the address of the broker that runs a group.
func (c *Client) Coordinator(ctx context.Context, group string) (string, error) {
	var res *findcoordinator.Response
	err := c.useAny(ctx, func(cn *conn) (err error) {
		res, err = call[*findcoordinator.Response](cn, &findcoordinator.Request{Key: group}, 0)
		return err
	})
	if err != nil {
		return "", err
	}
	return joinHostPort(res.Host, res.Port), Code(res.ErrorCode)
}

// Subscription is what a member tells the one that shares the partitions out.
type Subscription struct {
	Topics []string
	// Owned is what it was given in Generation, the last that it had a seat in.
	Owned      []stream.Partition
	Generation int32
}

// EncodeSubscription writes version 0 of the consumer protocol, which brokers
// and Kafka's tools read too. All but the topics is user data.
func EncodeSubscription(s Subscription) []byte {
	var e, user encoder
	e.int16(0)
	e.count(len(s.Topics))
	for _, topic := range s.Topics {
		e.string(topic)
	}
	user.int32(s.Generation)
	encodePartitions(&user, s.Owned, nil)
	e.count(len(user.buf))
	return append(e.buf, user.buf...)
}

// DecodeSubscription reads any version. A member with no user data owned nothing.
func DecodeSubscription(data []byte) (s Subscription, err error) {
	d := decoder{buf: data}
	d.int16()
	d.each(func() { s.Topics = append(s.Topics, d.string()) })
	if user := (decoder{buf: d.bytes()}); len(user.buf) > 0 {
		s.Generation, s.Owned = user.int32(), decodePartitions(&user)
		return s, user.err
	}
	return s, d.err
}

// encodePartitions lists them by topic. If more is set, it adds to each.
func encodePartitions(e *encoder, partitions []stream.Partition, more func(stream.Partition)) {
	topics := ByTopic(partitions)
	e.count(len(topics))
	for topic, indexes := range topics {
		e.string(topic)
		e.count(len(indexes))
		for _, index := range indexes {
			e.int32(index)
			if more != nil {
				more(stream.Partition{Topic: topic, Index: index})
			}
		}
	}
}

func decodePartitions(d *decoder) (partitions []stream.Partition) {
	d.each(func() {
		topic := d.string()
		d.each(func() { partitions = append(partitions, stream.Partition{Topic: topic, Index: d.int32()}) })
	})
	return partitions
}

// signature is the user data of every assignment. Kafka 4 does not convert a
// group with user data to its new protocol, and writes none of its own.
const signature = "inorder"

// ErrForeign means that an assignment did not come from [EncodeAssignment].
var ErrForeign = Permanent(errors.New("the broker assigns its partitions"))

// EncodeAssignment writes a member's partitions in version 0.
func EncodeAssignment(partitions []stream.Partition) []byte {
	var e encoder
	e.int16(0)
	encodePartitions(&e, partitions, nil)
	e.count(len(signature))
	return append(e.buf, signature...)
}

// DecodeAssignment reads a member's partitions.
func DecodeAssignment(data []byte) (partitions []stream.Partition, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	d := decoder{buf: data}
	d.int16()
	partitions = decodePartitions(&d)
	if userData := d.bytes(); d.err == nil && string(userData) != signature {
		return nil, ErrForeign
	}
	return partitions, d.err
}
