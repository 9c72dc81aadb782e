// Package transition moves an entity from outside the pipeline, in a caller's
// transaction.
package transition

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Request is one move that is asked for.
type Request struct {
	Machine    *statemachine.Machine
	Key, Event string
	Options    []consumer.TransitionOption
	At         time.Time
}

var wake = store.NewStatement(store.RefParams+"due",
	"UPDATE inorder_waits SET wake_at = @due WHERE key = @key AND machine = @machine")

// Do makes the move in the transaction c.
func (q Request) Do(ctx context.Context, c store.Conn) (consumer.Move, error) {
	if q.Machine == nil {
		return consumer.Move{}, errors.New("transition: the machine is nil")
	}
	if q.Key == "" || len(q.Key) > decode.MaxKey {
		return consumer.Move{}, fmt.Errorf("transition: the key has %d bytes, not 1 to %d", len(q.Key), decode.MaxKey)
	}
	move, err := q.try(ctx, c)
	if errors.Is(err, store.ErrOutdated) { // another writer created the entity, so now it has a row to lock
		move, err = q.try(ctx, c)
	}
	if _, refused := errors.AsType[*consumer.TransitionError](err); err != nil && !refused {
		return consumer.Move{}, fmt.Errorf("transition %s %q: %w", q.Machine.Name(), q.Key, err)
	}
	return move, err
}

func (q Request) try(ctx context.Context, c store.Conn) (consumer.Move, error) {
	ref := store.Ref{Machine: q.Machine.Name(), Key: q.Key}
	row, err := q.lock(ctx, c, ref)
	if err != nil {
		return consumer.Move{}, err
	}
	to, verdict := q.Machine.Next(row.State, q.Event)
	move := consumer.Move{From: row.State, To: to}
	if verdict == statemachine.Ignored {
		return move, nil
	} else if verdict != statemachine.Legal {
		return consumer.Move{}, &consumer.TransitionError{Machine: ref.Machine, Key: q.Key, Event: q.Event, State: row.State, Verdict: verdict}
	}
	row.State = to
	change := store.Amend(ref, row, q.At.UnixMicro())
	change.History = []store.Step{{
		Identity: store.Identity{Type: q.Event, Seq: sequence.None, Probe: int64(sequence.None)},
		From:     move.From, To: to, Outcome: store.Applied, Version: change.Entity.Version,
	}}
	return move, write(ctx, c, change)
}

// lock returns the entity's row, locked, or where it stands if it has none.
func (q Request) lock(ctx context.Context, c store.Conn, ref store.Ref) (store.Entity, error) {
	rows := make([]store.Entity, 1)
	if err := c.Run(ctx, store.LockEntities([]store.Ref{ref}, rows)); err != nil || rows[0].Revision != 0 {
		return rows[0], err
	}
	return q.unseen(ctx, c)
}

func (q Request) unseen(ctx context.Context, c store.Conn) (store.Entity, error) {
	fresh := store.Entity{Position: sequence.Start(), State: q.Machine.Initial()}
	rules, hooked, err := bound(ctx, c, q.Machine.Name())
	lookup := q.lookup()
	switch {
	case err != nil, lookup == nil && !hooked:
		return fresh, err
	case lookup == nil:
		return fresh, consumer.ErrUnseen
	}
	found, err := lookup(ctx, []string{q.Key})
	standing, underWay := found[q.Key]
	if err != nil || !underWay {
		return fresh, err
	}
	if standing.Seq != nil && *standing.Seq < 0 {
		return fresh, errors.New("the lookup hook gave a negative number")
	}
	return store.Entity{Position: rules.Import(standing.Seq), State: standing.State}, nil
}

func (q Request) lookup() (hook consumer.IfUnseen) {
	for _, option := range q.Options {
		if h, ok := option.(consumer.IfUnseen); ok {
			hook = h
		}
	}
	return hook
}

// bound returns what the machine's latest consumer, if any, told the store: its
// mode, and whether it has a lookup hook.
func bound(ctx context.Context, c store.Conn, machine string) (rules sequence.Rules, hooked bool, err error) {
	var text string
	found, err := store.QueryRow(ctx, c, "SELECT mode, definition FROM inorder_machines WHERE name = $1",
		[]any{machine}, (*string)(&rules.Mode), &text)
	var definition struct {
		OnUnseen bool `json:"on_unseen"`
	}
	if found && err == nil && text != "" {
		err = json.Unmarshal([]byte(text), &definition)
	}
	return rules, definition.OnUnseen, err
}

// write never provokes a unique violation, which would abort the transaction.
func write(ctx context.Context, c store.Conn, change *store.Change) error {
	changes := []*store.Change{change}
	if change.BaseRevision == 0 {
		sets, decide := store.Claim(changes)
		if err := c.Run(ctx, sets...); err != nil {
			return err
		}
		if decide(); change.Result != store.Unknown {
			return store.ErrOutdated
		}
	}
	sets := store.Finish(changes)
	if change.Entity.Waiting {
		sets = append(sets, wake.Set(1).Ref(change.Ref).Int(store.WakeNow))
	}
	return c.Run(ctx, sets...)
}
