package sqlitestore

import (
	"context"
	"database/sql"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/transition"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Append gives m the next number of its topic and key, and writes it to the
// outbox in tx, a transaction of [Store.DB]. A relay from package outbox
// publishes it once tx has committed. A rollback gives the number back. After
// [consumer.ErrInvalidMessage], tx can go on.
func (s *Store) Append(ctx context.Context, tx *sql.Tx, topic, key string, m consumer.Message) (sequence.Number, error) {
	return outgoing.Append(ctx, conn{tx}, topic, key, outgoing.Message(m))
}

// Transition moves an entity by an event that comes from no topic, in tx, a
// transaction of [Store.DB]. It writes a history row with no number. No handler
// runs. An entity with no row starts in the initial state; see
// [consumer.ErrUnseen] for the exception.
//
// A move that the machine forbids is a [*consumer.TransitionError], after which
// tx can go on. A handler that is running for the entity cannot commit: its
// event is judged again from the new state, as are any that are parked.
func (s *Store) Transition(ctx context.Context, tx *sql.Tx, machine *statemachine.Machine, key, event string,
	opts ...consumer.TransitionOption) (consumer.Move, error) {
	return transition.Request{Machine: machine, Key: key, Event: event, Options: opts, At: time.Now()}.Do(ctx, conn{tx})
}
