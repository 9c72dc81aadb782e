// Package tracing gives each run of a handler an OpenTelemetry span, which
// continues the trace in the record's W3C traceparent and tracestate headers.
//
// Headers are stored with a parked event, so a run that comes hours later, or in
// another process, still joins its producer's trace. A span covers the handler
// alone: the commit that follows is shared by many events.
//
// No other package of this module links OpenTelemetry, so a service that does
// not import this one pays nothing.
package tracing

import (
	"context"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/consumer"
)

const scope = "github.com/inorder/inorder/tracing"

// Spans returns a wrapper for [consumer.Consumer.Use]. A nil provider means the
// global one. Spans are named "MACHINE TYPE" and carry the entity's key and the
// event's source, but no payload. That of a deadline's event has when it was due, in
// place of a number and a record. A record with no valid traceparent starts a trace of its own.
func Spans(provider trace.TracerProvider) func(consumer.Handler) consumer.Handler {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	tracer := provider.Tracer(scope)
	kind := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer)}
	return func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			ctx, span := tracer.Start(extract(ctx, e.Record.Headers), e.Machine+" "+e.Type, kind...)
			defer span.End()
			if !span.IsRecording() {
				return next(ctx, e, w)
			}
			span.SetAttributes(attributes(&e)...)
			failure := "the handler panicked" // stays unless it returns
			defer func() {
				if failure != "" {
					span.SetStatus(codes.Error, text(failure))
				}
			}()
			err := next(ctx, e, w)
			if failure = ""; err != nil {
				failure = "the handler failed: " + err.Error()
			}
			return err
		}
	}
}

// extract makes the headers' span the parent, in place of any that the caller of
// Run had open.
func extract(ctx context.Context, h headers) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return propagation.TraceContext{}.Extract(ctx, &h)
}

func attributes(e *consumer.Event) []attribute.KeyValue {
	all := []attribute.KeyValue{
		attribute.String("inorder.machine", e.Machine),
		attribute.String("inorder.key", text(e.Key)),
		attribute.String("inorder.type", e.Type),
		attribute.String("inorder.from", e.From),
		attribute.String("inorder.to", e.To),
		attribute.Int("inorder.attempt", e.Attempt),
	}
	if !e.Deadline.IsZero() {
		return append(all, attribute.String("inorder.deadline", e.Deadline.UTC().Format(time.RFC3339Nano)))
	}
	if e.Source != "" {
		all = append(all, attribute.String("inorder.source", text(e.Source)))
	}
	return append(all,
		attribute.Int64("inorder.seq", int64(e.Seq)),
		attribute.String("messaging.system", "kafka"),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.destination.name", e.Record.Partition.Topic),
		attribute.String("messaging.destination.partition.id", strconv.Itoa(int(e.Record.Partition.Index))),
		attribute.Int64("messaging.kafka.offset", int64(e.Record.Offset)),
	)
}

// text makes s valid UTF-8; one invalid string fails an exporter's whole batch.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
