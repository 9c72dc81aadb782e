package consumer

import (
	"context"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// ErrInvalidMessage reports a [Message] that is incomplete or over a limit: a
// key or id of 1 KiB, a type of 256 bytes, a record of 16 MiB.
var ErrInvalidMessage = outgoing.ErrInvalid

// Message is an event to produce, through [Write.Emit] or a store's Append. It
// is published with the headers seq, type and id. A machine's default fields read
// the first two.
type Message struct {
	// Type is required.
	Type string
	// Payload is the record's value.
	Payload []byte
	// Headers follow seq, type and id, and must not bear those names.
	Headers []stream.Header
	// ID defaults to a random one.
	ID string
	// First is the number to give the message if nothing was ever appended for
	// its topic and key, as for an entity that another producer numbered until
	// now. Otherwise it is not used. Nil means 1.
	First *sequence.Number
}

// Emit stages a message for the outbox. It takes the next number of its topic
// and key as the event commits, and a relay from package outbox publishes it.
// An invalid message holds the entity, since no retry would help. If
// [Event.Replay] is set, it does nothing.
func (w *Write) Emit(topic, key string, m Message) {
	if w.replay {
		return
	}
	op, err := outgoing.Op(topic, key, outgoing.Message(m))
	if err != nil {
		op = store.Op{Call: func(context.Context, any) error { return Hold(err) }}
	}
	store.Stage(w, op)
}
