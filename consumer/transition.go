package consumer

import (
	"errors"
	"fmt"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/statemachine"
)

// Move is what a store's Transition did to an entity.
type Move struct{ From, To string }

// TransitionError is a move that the machine does not allow. Nothing was
// written, and the transaction can go on.
type TransitionError struct {
	Machine, Key, Event string
	// State is the entity's state.
	State string
	// Verdict is Illegal, UnknownEvent or UnknownState.
	Verdict statemachine.Verdict
}

func (e *TransitionError) Error() string {
	return fmt.Sprintf("%s %q: %s", e.Machine, e.Key, entity.Forbidden(e.Verdict, e.State, e.Event))
}

// ErrUnseen is returned by a store's Transition for an entity that it has no row
// for, when the machine's consumer has an OnUnseen hook and the call has no
// [IfUnseen]. The entity may be under way elsewhere, and a row in the initial
// state would keep the hook from ever being asked. Nothing was written.
var ErrUnseen = errors.New("the entity is not in the store and its consumer has an OnUnseen hook; pass consumer.IfUnseen(hook)")

// What a store's Transition returns, having written nothing, for a key that was forgotten,
// while its machine is being rebuilt, and once that is dropped.
var (
	ErrForgotten  = store.ErrForgotten
	ErrRebuilding = store.ErrRebuilding
	ErrDropped    = store.ErrDropped
)

// TransitionOption changes what a store's Transition does.
type TransitionOption interface{ transitionOption() }

// IfUnseen makes a [LookupHook] a [TransitionOption]: it is asked where the
// entity stands if the store has no row for it. It runs while the caller's
// transaction is open.
type IfUnseen LookupHook

func (IfUnseen) transitionOption() {}
