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

// EncodeSubscription writes a member's topics in version 0 of the consumer
// protocol. Brokers and Kafka's tools read it too.
func EncodeSubscription(topics []string) []byte {
	var e encoder
	e.int16(0)
	e.count(len(topics))
	for _, topic := range topics {
		e.string(topic)
	}
	e.count(-1) // no user data
	return e.buf
}

// DecodeSubscription reads a member's topics, which every version puts first.
func DecodeSubscription(data []byte) (topics []string, err error) {
	d := decoder{buf: data}
	d.int16()
	d.each(func() { topics = append(topics, d.string()) })
	return topics, d.err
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
	topics := ByTopic(partitions)
	e.count(len(topics))
	for topic, indexes := range topics {
		e.string(topic)
		e.count(len(indexes))
		for _, index := range indexes {
			e.int32(index)
		}
	}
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
	d.each(func() {
		topic := d.string()
		d.each(func() { partitions = append(partitions, stream.Partition{Topic: topic, Index: d.int32()}) })
	})
	if userData := d.bytes(); d.err == nil && string(userData) != signature {
		return nil, ErrForeign
	}
	return partitions, d.err
}
