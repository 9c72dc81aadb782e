package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/transition"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Append gives m the next number of its topic and key, and writes it to the
// outbox in tx. A relay from package outbox publishes it once tx has committed.
// A rollback gives the number back.
//
// Other writers of the key wait until tx ends, so append late in a transaction,
// and to several keys in a fixed order. After [consumer.ErrInvalidMessage], tx
// can go on. Like any insert, it changes LAST_INSERT_ID().
func (s *Store) Append(ctx context.Context, tx *sql.Tx, topic, key string, m consumer.Message) (sequence.Number, error) {
	return whole(ctx, tx, sequence.None, func() (sequence.Number, error) {
		return outgoing.Append(ctx, conn{d: s.d, q: tx}, topic, key, outgoing.Message(m))
	})
}

// Transition moves an entity by an event that comes from no topic, in tx. It
// takes the row lock that the consumer takes, until tx ends, and writes a history
// row with no number. No handler runs. An entity with no row starts in the
// initial state; see [consumer.ErrUnseen] for the exception. It judges the entity
// as it is now, even if tx has an older snapshot.
//
// A move that the machine forbids is a [*consumer.TransitionError], after which
// tx can go on. A handler that is running for the entity cannot commit: its
// event is judged again from the new state, as are any that are parked.
func (s *Store) Transition(ctx context.Context, tx *sql.Tx, machine *statemachine.Machine, key, event string,
	opts ...consumer.TransitionOption) (consumer.Move, error) {
	request := transition.Request{Machine: machine, Key: key, Event: event, Options: opts, At: time.Now()}
	return whole(ctx, tx, consumer.Move{}, func() (consumer.Move, error) { return request.Do(ctx, conn{d: s.d, q: tx, current: true}) })
}

// whole undoes all of fn's statements if it fails. MySQL would undo only the last, and let tx commit the rest.
func whole[T any](ctx context.Context, tx *sql.Tx, failed T, fn func() (T, error)) (T, error) {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT inorder_whole"); err != nil {
		return failed, err
	}
	result, err := fn()
	if _, refused := errors.AsType[*consumer.TransitionError](err); err != nil && !refused {
		_, _ = tx.ExecContext(context.WithoutCancel(ctx), "ROLLBACK TO inorder_whole") // it fails if the server has undone more
	}
	return result, err
}
