package store

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/entity"
)

// Entities is those of one machine in a store.
type Entities struct {
	Driver
	Machine *entity.Machine
}

func (es Entities) snapshots(keys []string) []*entity.Snapshot {
	all, snapshots := make([]entity.Snapshot, len(keys)), make([]*entity.Snapshot, len(keys))
	for i, key := range keys {
		all[i].Machine, all[i].Key, snapshots[i] = es.Machine, key, &all[i]
	}
	return snapshots
}

var askMoved = newQuestion("", "SELECT @i, steps FROM inorder_history WHERE"+ofEntity, func() ([]any, func(subject) error) {
	var steps []byte
	return []any{&steps}, func(s subject) error {
		s.of.Past.Moved = s.of.Past.Moved || entity.Steps(steps).Moves()
		return nil
	}
})

// amendments gathers the changes of one transaction to entities that it has locked.
type amendments []*Change

func (a *amendments) add(s *entity.Snapshot, c *entity.Change) {
	if c != nil {
		*a = append(*a, &Change{Ref: refOf(s), Change: c})
	}
}

// Imported counts the entities of an import.
type Imported struct{ Created, Updated, Unchanged int64 }

// Import puts entities at their standings in one transaction. The keys are in order.
// If a consumer creates one of them meanwhile it goes on by halves, since a busy
// consumer could win against the whole every time.
func (es Entities) Import(ctx context.Context, keys []string, standings []entity.Standing, now entity.Micros) (n Imported, err error) {
	err = es.InTx(ctx, func(c Conn) (err error) {
		n, err = es.importLocked(ctx, c, keys, standings, now)
		return err
	})
	var state interface{ SQLState() string }
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, ErrOutdated): // a key was forgotten meanwhile
	case !errors.As(err, &state) || state.SQLState() != "23505" && state.SQLState() != "40P01": // unique violation, deadlock
		return Imported{}, err
	}
	half := len(keys) / 2
	if n, err = es.Import(ctx, keys[:half], standings[:half], now); err != nil {
		return n, err
	}
	m, err := es.Import(ctx, keys[half:], standings[half:], now)
	return Imported{n.Created + m.Created, n.Updated + m.Updated, n.Unchanged + m.Unchanged}, err
}

func (es Entities) importLocked(ctx context.Context, c Conn, keys []string, standings []entity.Standing, now entity.Micros) (n Imported, err error) {
	snapshots := es.snapshots(keys)
	era, err := lockFromOutside(ctx, c, lockRow, snapshots)
	if err != nil {
		return n, err
	}
	var qs questions
	for _, s := range snapshots {
		if s.Row.Sources.Full() { // it may be ahead in any
			qs.ask(askEverySource, s)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return n, err
	}
	for i, s := range snapshots {
		standings[i].Open(s)
		if qs.askSources(s); s.Row.Version > 0 && s.MayBeUnmoved() {
			s.Past = &entity.Past{}
			qs.ask(askMoved, s)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return n, err
	}
	var changes amendments
	for i, s := range snapshots {
		var change *entity.Change
		if !s.Forgotten {
			change = s.Import(standings[i], now)
		}
		switch changes.add(s, change); {
		case change == nil:
			n.Unchanged++
		case s.Row.Revision == 0:
			n.Created++
		default:
			n.Updated++
		}
	}
	for _, change := range changes {
		change.Era = era
	}
	return n, c.Run(ctx, Optimistic(changes)...)
}

// lockFromOutside locks and reads entities of one machine for a writer that is not its consumer.
func lockFromOutside(ctx context.Context, c Conn, lock *Statement, snapshots []*entity.Snapshot) (*Era, error) {
	era := new(Era)
	if len(snapshots) == 0 {
		return era, nil
	}
	if err := c.Run(ctx, append([]*Set{rowsOf(lock, snapshots)}, erasInto(map[string]*Era{snapshots[0].Machine.Name: era})...)...); err != nil {
		return nil, err
	}
	if err := era.Stage.refusal(); err != nil {
		return nil, err
	}
	var qs questions
	for _, s := range snapshots {
		qs.askForgotten(s, era.Secret)
	}
	return era, qs.answer(ctx, c)
}

// ReadSources completes the snapshot that AmendOne gives out with the sources of a standing.
func ReadSources(ctx context.Context, c Conn, s *entity.Snapshot, of entity.Standing) error {
	var qs questions
	of.Open(s)
	qs.askSources(s)
	return qs.answer(ctx, c)
}

// AmendOne locks an entity in a transaction that is not the store's own, and writes
// what decide makes of its row. If another writer creates the entity first, decide
// is called again: no unique violation aborts the transaction.
func AmendOne(ctx context.Context, c Conn, m *entity.Machine, key string, decide func(*entity.Snapshot) (*entity.Change, error)) error {
	for range 2 {
		s := &entity.Snapshot{Machine: m, Key: key}
		era, err := lockFromOutside(ctx, c, holdRow, []*entity.Snapshot{s})
		if err != nil {
			return err
		} else if s.Forgotten {
			return ErrForgotten
		}
		change, err := decide(s)
		if err != nil || change == nil {
			return err
		}
		changes := []*Change{{Ref: refOf(s), Change: change, Era: era}}
		if changes[0].Creates() {
			sets, decided := Claim(changes)
			if err := c.Run(ctx, sets...); err != nil {
				return err
			}
			decided()
		}
		if changes[0].Result == Unknown {
			return c.Run(ctx, Finish(changes)...)
		}
	}
	return ErrOutdated
}
