package consumer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Handler does an event's work. It starts once the entity's earlier events are
// committed, and no lock or transaction is held while it runs.
//
// Returning nil commits the event with what was staged in w. [Reject] and
// [Hold] do as they say. Any other error, a panic, a timeout or a staged
// statement that fails parks the event and retries it for ever, with the
// entity's later events behind it.
type Handler func(ctx context.Context, e Event, w *Write) error

// Event is a record that is next for its entity. Its bytes must not be changed.
type Event struct {
	Machine string
	Key     string
	// Source is who numbered the event. It is empty unless the machine maps one.
	Source string
	// Seq is the event's number. In arrival mode it counts its source's events. A
	// deadline's is [sequence.None].
	Seq sequence.Number
	// Type is its current name, also where Record has one that was renamed.
	Type string
	// ID is empty unless the machine maps one.
	ID      string
	Payload []byte
	// From and To are the entity's states before and after the event, unless the
	// handler chooses another with [Write.To].
	From, To string
	// Data is what the entity's earlier events left with [Write.SetData].
	Data []byte
	// Deadline is when it was due, if a deadline raised it. It then has no Payload or Record.
	Deadline time.Time
	// Attempt is 1, plus the number of failures recorded for the event.
	Attempt int
	Record  stream.Record
	// Replay says that a rebuild runs this again for an event that it has committed for
	// before. [Write.Emit] then sends nothing; leave out other effects outside the tables too.
	Replay bool

	// discriminant is its number, or with none more of its fingerprint.
	resetAt, discriminant, fingerprint int64
	// raisedAs is the oldest name of a deadline's event.
	raisedAs string
}

// IdempotencyKey returns 32 hex digits that are the same for every attempt at
// this event, in any process, and differ for every other event. Give them to
// whatever the handler calls outside the store.
func (e Event) IdempotencyKey() string {
	b := fmt.Appendf(nil, "%d:%s%d:%s%d,%d,%d", len(e.Machine), e.Machine, len(e.Key), e.Key, e.resetAt, e.discriminant, e.fingerprint)
	if !e.Deadline.IsZero() {
		b = append(append(b, " after "...), cmp.Or(e.raisedAs, e.Type)...)
	} else if e.Source != "" {
		b = append(append(b, " from "...), e.Source...)
	}
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:16])
}

type staged = store.Staged

// Write collects what is to commit together with an event. Nothing runs until
// the handler has returned, so arguments must not be changed after staging. It
// is not safe for concurrent use, nor after the handler has returned.
type Write struct {
	staged
	output entity.Output
	replay bool
}

// To chooses which of its transition's targets the event leads to. Without it that is
// the first. One that is not declared holds the entity.
func (w *Write) To(state string) { w.output.To = state }

// MaxData is the most bytes that an entity carries.
const MaxData = entity.MaxData

// SetData replaces the entity's data as the event commits. More than [MaxData] bytes
// hold the entity.
func (w *Write) SetData(data []byte) { w.output.Data, w.output.SetsData = data, true }

// Exec stages a statement, in the store's own dialect.
func (w *Write) Exec(sql string, args ...any) {
	store.Stage(&w.staged, store.Op{SQL: sql, Args: args})
}

// ExecOne stages a statement that must change exactly one row. If it does not,
// the event is rejected and nothing that it staged takes effect.
func (w *Write) ExecOne(sql string, args ...any) {
	store.Stage(&w.staged, store.Op{SQL: sql, Args: args, One: true})
}

// Reject returns an error by which a handler rejects its event for good: the
// event is kept with err as its cause, the state stays, the next event goes on,
// and what was staged is discarded.
func Reject(err error) error { return entity.Reject(orUnstated(err)) }

// Hold returns an error by which a handler parks its event and stops the entity
// until an operator retries or skips it.
func Hold(err error) error { return entity.Hold(orUnstated(err)) }

func orUnstated(err error) error {
	if err == nil {
		return errors.New("no cause was given")
	}
	return err
}

// JSON adapts a handler that takes its payload as a T. A payload that does not
// fit T holds the entity, since no retry would help. A deadline's is the zero T.
func JSON[T any](h func(ctx context.Context, e Event, payload T, w *Write) error) Handler {
	return func(ctx context.Context, e Event, w *Write) error {
		var payload T
		if err := json.Unmarshal(bytes.TrimPrefix(e.Payload, []byte("\ufeff")), &payload); err != nil && e.Deadline.IsZero() {
			return Hold(fmt.Errorf("read the payload as %T: %w", payload, err))
		}
		return h(ctx, e, payload, w)
	}
}

// JSONData is [JSON] for a handler that also keeps the entity's data as a D, in JSON. That
// starts as the zero D, and is stored if the handler changes it and returns nil. Data that
// does not fit D holds the entity.
func JSONData[T, D any](h func(ctx context.Context, e Event, payload T, data *D, w *Write) error) Handler {
	return JSON(func(ctx context.Context, e Event, payload T, w *Write) error {
		var data D
		if len(e.Data) > 0 {
			if err := json.Unmarshal(e.Data, &data); err != nil {
				return Hold(fmt.Errorf("read the entity's data as %T: %w", data, err))
			}
		}
		if err := h(ctx, e, payload, &data, w); err != nil {
			return err
		}
		after, err := json.Marshal(&data)
		if err != nil {
			return Hold(fmt.Errorf("write the entity's data: %w", err))
		}
		if !bytes.Equal(after, e.Data) {
			w.SetData(after)
		}
		return nil
	})
}
