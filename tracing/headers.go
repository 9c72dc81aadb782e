package tracing

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/consumer/stream"
)

// Headers returns the headers for an outgoing record: those given, with the
// trace context of ctx in place of any they had. If ctx has none they are
// returned as they are. The given slice is not changed.
func Headers(ctx context.Context, given ...stream.Header) []stream.Header {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return given
	}
	var w3c propagation.TraceContext
	h := headers(slices.DeleteFunc(slices.Clone(given), func(h stream.Header) bool {
		return slices.Contains(w3c.Fields(), h.Name)
	}))
	w3c.Inject(ctx, &h)
	return h
}

// headers is a propagation.TextMapCarrier.
type headers []stream.Header

func (h *headers) Get(name string) string {
	r := stream.Record{Headers: *h}
	return string(r.Header(name))
}

func (h *headers) Set(name, value string) {
	*h = append(*h, stream.Header{Name: name, Value: []byte(value)})
}

func (h *headers) Keys() []string {
	names := make([]string, len(*h))
	for i, header := range *h {
		names[i] = header.Name
	}
	return names
}
