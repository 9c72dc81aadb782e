package wire

import (
	"context"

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
	e.count(-1) // no user data
	return e.buf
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
	return partitions, d.err
}
