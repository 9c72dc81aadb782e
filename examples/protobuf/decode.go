package main

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/examples/protobuf/orderpb"
	"github.com/inorder/inorder/sequence"
)

func register(c *consumer.Consumer) {
	c.DecodeWith("order", decode)
	c.Handle("order", "paid", paid)
}

func decode(_ context.Context, r stream.Record) (consumer.Decoded, error) {
	var event orderpb.OrderEvent
	if err := proto.Unmarshal(r.Value, &event); err != nil {
		return consumer.Decoded{}, err // the record is kept as malformed
	}
	message := event.ProtoReflect()
	change := message.WhichOneof(message.Descriptor().Oneofs().ByName("change"))
	if change == nil {
		return consumer.Decoded{}, errors.New("the event has no change that this build knows")
	}
	return consumer.Decoded{
		Key:     event.GetOrderId(),
		Seq:     sequence.Number(event.GetVersion()),
		Type:    string(change.Name()),
		ID:      event.GetEventId(), // one message has many encodings, so bytes cannot tell a repeat
		Payload: r.Value,
	}, nil
}

func paid(_ context.Context, e consumer.Event, w *consumer.Write) error {
	var event orderpb.OrderEvent
	if err := proto.Unmarshal(e.Payload, &event); err != nil {
		return consumer.Hold(fmt.Errorf("read the payment: %w", err))
	}
	w.Exec(`INSERT INTO payments (order_id, cents) VALUES ($1, $2)`, e.Key, event.GetPaid().GetCents())
	return nil
}
