// Package transition moves an entity from outside the pipeline, in a caller's
// transaction.
package transition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/statemachine"
)

// Request is one move that is asked for.
type Request struct {
	Machine    *statemachine.Machine
	Key, Event string
	Options    []consumer.TransitionOption
	At         time.Time
}

// Do makes the move in the transaction c.
func (q Request) Do(ctx context.Context, c store.Conn) (consumer.Move, error) {
	if q.Machine == nil {
		return consumer.Move{}, errors.New("transition: the machine is nil")
	}
	if q.Key == "" || len(q.Key) > decode.MaxKey {
		return consumer.Move{}, fmt.Errorf("transition: the key has %d bytes, not 1 to %d", len(q.Key), decode.MaxKey)
	}
	// Any entity that has no row may be under way elsewhere, until standing says otherwise.
	m := &entity.Machine{Name: q.Machine.Name(), Table: q.Machine, OnUnseen: true}
	var step entity.Step
	var verdict statemachine.Verdict
	err := store.AmendOne(ctx, c, m, q.Key, func(s *entity.Snapshot) (change *entity.Change, err error) {
		var standing entity.Standing
		if s.Row.Unseen {
			if standing, err = q.standing(ctx, c, m); err != nil {
				return nil, err
			}
			if err := store.ReadSources(ctx, c, s, standing); err != nil {
				return nil, err
			}
		}
		change, step, verdict = s.Transition(q.Event, standing, q.At.UnixMicro())
		return change, nil
	})
	switch {
	case err != nil:
		return consumer.Move{}, fmt.Errorf("transition %s %q: %w", m.Name, q.Key, err)
	case verdict != statemachine.Legal && verdict != statemachine.Ignored:
		return consumer.Move{}, &consumer.TransitionError{Machine: m.Name, Key: q.Key, Event: q.Event, State: step.From, Verdict: verdict}
	}
	return consumer.Move{From: step.From, To: step.To}, nil
}

// standing finds where an unseen entity is, and gives m the mode that says what its number means.
func (q Request) standing(ctx context.Context, c store.Conn, m *entity.Machine) (s entity.Standing, err error) {
	var hook consumer.IfUnseen
	for _, option := range q.Options {
		if h, ok := option.(consumer.IfUnseen); ok {
			hook = h
		}
	}
	var looksUp bool
	switch m.Rules.Mode, looksUp, err = store.Bound(ctx, c, m.Name); {
	case err != nil, hook == nil && !looksUp:
		return s, err
	case hook == nil:
		return s, consumer.ErrUnseen
	}
	keys := []string{q.Key}
	found, err := hook(ctx, keys)
	if err != nil {
		return s, err
	}
	standings, err := entity.Standings(keys, found)
	return standings[0], err
}
