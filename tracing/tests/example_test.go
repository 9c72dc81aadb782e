package tracing_test

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/tracing"
)

func ExampleSpans() {
	var c *consumer.Consumer // from consumer.New

	c.Use(tracing.Spans(nil)) // nil is the global provider
}

// A handler passes its trace on to the records that it causes. With no SDK
// installed there is no new span, and the incoming context travels unchanged.
func ExampleHeaders() {
	handler := tracing.Spans(nil)(func(ctx context.Context, _ consumer.Event, _ *consumer.Write) error {
		for _, h := range tracing.Headers(ctx) {
			fmt.Printf("%s: %s\n", h.Name, h.Value)
		}
		return nil
	})
	incoming := stream.Record{Headers: []stream.Header{
		{Name: "traceparent", Value: []byte("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01")},
	}}
	_ = handler(context.Background(), consumer.Event{Record: incoming}, nil)
	// Output: traceparent: 00-0123456789abcdef0123456789abcdef-0123456789abcdef-01
}
