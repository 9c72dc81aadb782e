package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Handle registers the handler of an event type, or with "*" of all types that have none
// of their own. An event with none just moves its entity.
//
// A mistake here or in any other registration, such as a type that
// the machine lacks, makes Run fail at once.
func (c *Consumer) Handle(machineName, eventType string, h Handler) {
	c.handle(machineName, eventType, h, false)
}

// HandlePure is Handle for a handler that reads only its Event, and has no effect
// but what it stages. It need not wait for its entity's earlier events to commit,
// so a run of one entity's events shares one commit. The outcomes, and the order
// of an entity's statements, are those of Handle.
//
// It may be called more often than Handle's would, also with a From that an earlier
// event's failure then makes untrue. What it staged in such a call is discarded.
func (c *Consumer) HandlePure(machineName, eventType string, h Handler) {
	c.handle(machineName, eventType, h, true)
}

func (c *Consumer) handle(machineName, eventType string, h Handler, pure bool) {
	c.register(machineName, h == nil, func(m *machine) error {
		_, verdict := m.core.Table.Next(m.core.Table.Initial(), eventType)
		if eventType != entity.AnyType && (verdict == statemachine.Ignored || verdict == statemachine.UnknownEvent) {
			return fmt.Errorf("no transition has the event %q", eventType)
		}
		if name := m.core.Table.CurrentEvent(eventType); name != eventType {
			return fmt.Errorf("event %q is renamed, so handle %q", eventType, name)
		}
		if m.handlers[eventType] != nil {
			return fmt.Errorf("event %q has two handlers", eventType)
		}
		m.handlers[eventType], m.pure[eventType] = h, pure
		return nil
	})
}

// Use wraps every handler, for tracing and the like. The first wrapper is the
// outermost.
func (c *Consumer) Use(wrap func(Handler) Handler) {
	c.configure("Use", wrap == nil, func() error { c.wrappers = append(c.wrappers, wrap); return nil })
}

// Rejection says why an event is rejected.
type Rejection struct {
	// Reason is "illegal_transition", "conflict", "stale", "handler",
	// "exec_one" or "skipped".
	Reason string
	Cause  string
}

// RejectHook may stage a compensating write, which commits with the rejection.
// If it fails, the event is parked and tried again from the start. It commits
// once for an event, even if a retry rejects that again.
type RejectHook func(ctx context.Context, e Event, r Rejection, w *Write) error

// OnReject registers the hook for all of a machine's rejections.
func (c *Consumer) OnReject(machineName string, hook RejectHook) {
	c.register(machineName, hook == nil, func(m *machine) error { m.onReject = hook; return nil })
}

// Gap is a run of numbers that an entity has waited for too long.
type Gap struct {
	Machine, Key string
	// Source is the one whose numbers are missing, if the machine has sources.
	Source string
	// From and To are the first and last missing numbers.
	From, To sequence.Number
}

// GapHook backfills a gap. It may return the entity's missing records, which
// are then consumed like any others, or have their producer send them again. If
// it fails it is called again, and meanwhile the gap is not skipped.
type GapHook func(ctx context.Context, g Gap) ([]stream.Record, error)

// OnGapTimeout registers the hook for a machine's gaps that reach gap_timeout.
func (c *Consumer) OnGapTimeout(machineName string, hook GapHook) {
	c.register(machineName, hook == nil, func(m *machine) error { m.onGap = hook; return nil })
}

// Standing is where an entity already is when the consumer first meets it.
type Standing struct {
	State string
	// Seq is the last number that State reflects. Nil means that numbering
	// starts at the next one seen.
	Seq *sequence.Number
	// Sources takes the place of Seq for a machine with sources. One that it leaves out
	// starts at its first number; but if it is empty, each starts at the next one seen.
	Sources map[string]sequence.Number
}

// LookupHook finds the entities, among keys, that were under way before the
// store knew them. Those it leaves out start in the initial state. If it fails
// their events are parked, and it is called again with backoff.
type LookupHook func(ctx context.Context, keys []string) (map[string]Standing, error)

// OnUnseen registers the hook for entities that the store has no row for.
func (c *Consumer) OnUnseen(machineName string, hook LookupHook) {
	c.register(machineName, hook == nil, func(m *machine) error { m.lookup = hook; return nil })
}

// RebuildHook stages the statements that clear the tables which a machine's handlers
// write. If it fails, or after a crash, it is called again.
type RebuildHook func(ctx context.Context, w *Write) error

// OnRebuild registers the hook that runs as a rebuild starts: once no event from before
// it can commit any more, and before the first is handled again.
func (c *Consumer) OnRebuild(machineName string, hook RebuildHook) {
	c.register(machineName, hook == nil, func(m *machine) error { m.onRebuild = hook; return nil })
}

// ForgetHook stages the statements that erase a key from the service's own tables. They
// commit together with its removal from the machine's. If it fails it is called again.
type ForgetHook func(ctx context.Context, key string, w *Write) error

// OnForget registers the hook for a machine's keys that an operator has it forget.
func (c *Consumer) OnForget(machineName string, hook ForgetHook) {
	c.register(machineName, hook == nil, func(m *machine) error { m.onForget = hook; return nil })
}

// Decoded is what a [Decoder] finds in a record.
type Decoded struct {
	Key string
	// Source says who numbered it. Declare fields.source too, as any place: it makes
	// defer the default, and tells the tools that the machine has sources.
	Source string
	// Seq is not used in arrival mode.
	Seq sequence.Number
	// Position, if not empty, takes the place of Seq in increasing mode. It is up to
	// 64 bytes that compare bytewise, as with "| text" in fields.seq. For several
	// parts, give each a fixed width, and write numbers big-endian.
	Position string
	Type     string
	// ID, if not empty, tells repeats in place of the type and payload.
	ID      string
	Payload []byte
}

// Decoder reads records in a format such as Avro or Protobuf. It is called
// concurrently. An error keeps the record as malformed, unless it is
// [ErrTombstone] or wraps [ErrTryLater].
type Decoder func(ctx context.Context, r stream.Record) (Decoded, error)

var (
	// ErrTombstone from a Decoder passes over a record that holds no event.
	ErrTombstone = decode.ErrTombstone
	// ErrTryLater from a Decoder or a Registry says that the fault is not the record's, as
	// when a schema registry is down. Its partition waits and tries again.
	ErrTryLater = decode.ErrTryLater
)

// DecodeWith replaces a machine's field mapping.
func (c *Consumer) DecodeWith(machineName string, d Decoder) {
	c.register(machineName, d == nil, func(m *machine) error { m.decoder = d; return nil })
}

func (c *Consumer) register(machineName string, isNil bool, set func(*machine) error) {
	c.configure(fmt.Sprintf("machine %q", machineName), isNil, func() error {
		i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.Name == machineName })
		if i < 0 {
			return errors.New("it is not declared")
		}
		return set(c.machines[i])
	})
}

// configure carries out a registration, and keeps its mistake for Run to report.
func (c *Consumer) configure(subject string, isNil bool, set func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running {
		panic("consumer: handlers and hooks must be registered before Run")
	}
	err := errors.New("a nil function was registered")
	if !isNil {
		err = set()
	}
	if err != nil {
		c.mistakes = append(c.mistakes, fmt.Errorf("%s: %w", subject, err))
	}
}
