package tracing_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/statemachine"
	"github.com/inorder/inorder/tracing"
)

const traceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"

func header(name, value string) stream.Header { return stream.Header{Name: name, Value: []byte(value)} }

func recording() (*sdk.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)), spans
}

func succeed(context.Context, consumer.Event, *consumer.Write) error { return nil }

// consume runs a new consumer over one record.
func consume(ctx context.Context, t *testing.T, store consumer.Store, provider trace.TracerProvider, r stream.Record) {
	t.Helper()
	read := false
	next := func() (stream.Record, error) {
		if read {
			return stream.Record{}, io.EOF
		}
		read = true
		return r, nil
	}
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{{Name: "order", Topics: []string{"orders"}, Initial: "open",
			Transitions: []statemachine.Transition{{Event: "note", From: []string{"open"}, To: "open"}}}},
		Source: &feed.Source{Topic: "orders", Next: next}, Store: store,
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	c.Use(tracing.Spans(provider))
	c.Handle("order", "note", succeed)
	if err := c.Run(ctx); err != nil {
		t.Fatal(err)
	}
}

func TestAParkedEventContinuesItsTraceInALaterConsumer(t *testing.T) {
	provider, recorder := recording()
	store, err := sqlitestore.Open(t.Context(), sqlitestore.Memory)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	producing, producer := provider.Tracer("test").Start(t.Context(), "produce")
	running, run := provider.Tracer("test").Start(t.Context(), "run")
	key := []byte("o\xff1")
	consume(running, t, store, provider,
		stream.Record{Key: key, Value: []byte(`{"seq":2,"type":"note"}`), Headers: tracing.Headers(producing)})
	consume(running, t, store, provider,
		stream.Record{Key: key, Value: []byte(`{"seq":1,"type":"note"}`), Headers: []stream.Header{header("traceparent", "junk")}})

	spans := recorder.Ended()
	if len(spans) != 2 {
		t.Fatalf("%d spans, want 2", len(spans))
	}
	if first := spans[0]; first.Parent().IsValid() || first.SpanContext().TraceID() == run.SpanContext().TraceID() {
		t.Errorf("a record with no valid traceparent has the parent %v", first.Parent().SpanID())
	}
	second := spans[1]
	if !second.Parent().Equal(producer.SpanContext().WithRemote(true)) {
		t.Errorf("the parent is %v, want the producer's span", second.Parent().SpanID())
	}
	if second.Name() != "order note" || second.SpanKind() != trace.SpanKindConsumer || second.Status().Code != codes.Unset {
		t.Errorf("span %q, kind %v, status %v", second.Name(), second.SpanKind(), second.Status())
	}
	for _, want := range []attribute.KeyValue{attribute.Int64("inorder.seq", 2), attribute.String("inorder.key", "o\uFFFD1")} {
		if !slices.Contains(second.Attributes(), want) {
			t.Errorf("%v is not among %v", want, second.Attributes())
		}
	}
}

func TestFailuresMarkTheSpanAndPassThrough(t *testing.T) {
	provider, recorder := recording()
	run := func(h consumer.Handler) error { return tracing.Spans(provider)(h)(t.Context(), consumer.Event{}, nil) }

	held := consumer.Hold(errors.New("bad byte \xff"))
	if err := run(func(context.Context, consumer.Event, *consumer.Write) error { return held }); !errors.Is(err, held) {
		t.Errorf("the error became %v", err)
	}
	func() {
		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("the panic became %v", got)
			}
		}()
		_ = run(func(context.Context, consumer.Event, *consumer.Write) error { panic("boom") })
	}()
	if len(recorder.Ended()) != 2 {
		t.Fatalf("%d spans ended, want 2", len(recorder.Ended()))
	}
	for _, span := range recorder.Ended() {
		if s := span.Status(); s.Code != codes.Error || !utf8.ValidString(s.Description) {
			t.Errorf("status %v %q", s.Code, s.Description)
		}
	}
}

func TestHeadersReplaceOnlyTheTraceContext(t *testing.T) {
	given := []stream.Header{header("traceparent", traceparent), header("tracestate", "old=1"), header("tenant", "a")}
	if got := tracing.Headers(t.Context(), given...); len(got) != 3 {
		t.Errorf("with no span: %q", got)
	}
	provider, _ := recording()
	ctx, span := provider.Tracer("test").Start(t.Context(), "produce")
	got := tracing.Headers(ctx, given...)
	want := "00-" + span.SpanContext().TraceID().String() + "-" + span.SpanContext().SpanID().String() + "-01"
	if len(got) != 2 || got[0].Name != "tenant" || got[1].Name != "traceparent" || string(got[1].Value) != want {
		t.Errorf("got %q, want tenant and traceparent %s", got, want)
	}
	if string(given[0].Value) != traceparent || given[2].Name != "tenant" {
		t.Errorf("the caller's headers became %q", given)
	}
}

func BenchmarkSpansWithNoSDK(b *testing.B) {
	h := tracing.Spans(noop.NewTracerProvider())(succeed)
	e := consumer.Event{Machine: "order", Type: "pay"}
	b.ReportAllocs()
	for b.Loop() {
		_ = h(b.Context(), e, nil)
	}
}

func TestASpanHasItsSourceOrItsDeadline(t *testing.T) {
	provider, recorder := recording()
	due := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, e := range []consumer.Event{{Source: "bank\xff"}, {Deadline: due}} {
		if err := tracing.Spans(provider)(succeed)(t.Context(), e, nil); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range []attribute.KeyValue{attribute.String("inorder.source", "bank\uFFFD"), attribute.String("inorder.deadline", "2030-01-02T03:04:05Z")} {
		if got := recorder.Ended()[i].Attributes(); !slices.Contains(got, want) {
			t.Errorf("%v is not among %v", want, got)
		}
	}
}
