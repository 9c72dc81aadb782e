package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// ImportRow is where an entity that is already under way stands.
type ImportRow struct {
	// Line is the row's place in its source, for messages.
	Line       int
	Key, State string
	// Seq is the last number that State reflects. Nil means that the entity
	// goes on from the next number seen.
	Seq *sequence.Number
}

// RowError is a bad row, which kept an import from changing anything.
type RowError struct {
	Line int
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *RowError) Unwrap() error { return e.Err }

// Imported counts the entities of an import.
type Imported struct {
	Created int64 `json:"created"`
	// Updated were stored already, and behind their rows. Their parked events drain.
	Updated int64 `json:"updated"`
	// Unchanged had come as far as their rows, or further.
	Unchanged int64 `json:"unchanged"`
}

const (
	importBatch = 2000
	importLanes = 3
)

// Import sets entities that are already under way, and never moves one
// backwards: a row with a number only sets an entity that is behind it and was
// never reset, and a row without one only an entity that has not moved yet.
//
// It reads and checks all rows first, sorting large imports in temporary files,
// and changes nothing if rows yields an error or one is bad ([RowError]). It
// then writes in short transactions. If the store fails midway, run it again.
func (a *Admin) Import(ctx context.Context, rows iter.Seq2[ImportRow, error]) (Imported, error) {
	if err := a.checkMode(ctx); err != nil {
		return Imported{}, err
	}
	sorted := sorter{runBytes: runBytes}
	defer sorted.close()
	states := a.table.States()
	for row, err := range rows {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return Imported{}, err
		}
		p, err := checkRow(row, states)
		if err != nil {
			return Imported{}, &RowError{row.Line, err}
		}
		if err := sorted.add(p); err != nil {
			return Imported{}, err
		}
	}
	if err := distinct(&sorted, func(placement) error { return ctx.Err() }); err != nil {
		return Imported{}, err
	}
	return a.placeAll(ctx, &sorted, states)
}

func checkRow(row ImportRow, states []string) (placement, error) {
	p := placement{key: row.Key, line: int64(row.Line), state: int64(slices.Index(states, row.State)), seq: int64(sequence.None)}
	switch {
	case row.Key == "":
		return p, errors.New("the key is missing")
	case len(row.Key) > decode.MaxKey:
		return p, fmt.Errorf("the key has %d bytes, over the limit of %d", len(row.Key), decode.MaxKey)
	case p.state < 0:
		return p, fmt.Errorf("the machine has no state %q; it has %q", row.State, states)
	case row.Seq != nil && *row.Seq < 0:
		return p, fmt.Errorf("the number %d is negative", *row.Seq)
	case row.Seq != nil:
		p.seq = int64(*row.Seq)
	}
	return p, nil
}

// distinct hands fn each key's placement once, in key order.
func distinct(sorted *sorter, fn func(placement) error) error {
	var last placement
	return sorted.each(func(p placement) error {
		switch {
		case p.key != last.key:
			last = p
			return fn(p)
		case p.state != last.state || p.seq != last.seq:
			return &RowError{int(p.line), fmt.Errorf("the key %q is also on line %d, with another state or number", p.key, last.line)}
		}
		return nil
	})
}

func (a *Admin) placeAll(ctx context.Context, sorted *sorter, states []string) (Imported, error) {
	var total Imported
	var mu sync.Mutex
	var batch []placement
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(importLanes, a.db.Lanes()))
	flush := func() {
		mine := batch
		batch = make([]placement, 0, importBatch)
		group.Go(func() error {
			n, err := a.placeBatch(ctx, mine, states)
			mu.Lock()
			defer mu.Unlock()
			total = total.plus(n)
			return err
		})
	}
	err := distinct(sorted, func(p placement) error {
		if batch = append(batch, p); len(batch) == importBatch {
			flush()
		}
		return ctx.Err()
	})
	if err == nil {
		flush()
	}
	if failure := group.Wait(); failure != nil {
		err = failure
	}
	return total, err
}

// placeBatch writes one transaction, again if a consumer created one of its
// entities meanwhile.
func (a *Admin) placeBatch(ctx context.Context, batch []placement, states []string) (n Imported, err error) {
	t := a.target()
	refs := make([]store.Ref, len(batch))
	for i, p := range batch {
		refs[i] = store.Ref{Machine: t.Machine, Key: p.key}
	}
	write := func(c store.Conn) error {
		rows := make([]store.Entity, len(batch))
		if err := c.Run(ctx, store.LockEntities(refs, rows)); err != nil {
			return err
		}
		changes := make([]*store.Change, 0, len(batch))
		for i, row := range rows {
			if a.place(&row, states[batch[i].state], number(batch[i].seq), &n) {
				changes = append(changes, repair.Wake(refs[i], row, t.Now))
			}
		}
		return c.Run(ctx, store.Optimistic(changes)...)
	}
	if err = a.db.InTx(ctx, write); err == nil {
		return n, nil
	}
	if n = (Imported{}); !raced(err) {
		return n, err
	}
	return a.placeHalves(ctx, batch, states)
}

// placeHalves halves a batch that lost a race, since a busy consumer would win
// against the whole of it every time.
func (a *Admin) placeHalves(ctx context.Context, batch []placement, states []string) (Imported, error) {
	half := len(batch) / 2
	n, err := a.placeBatch(ctx, batch[:half], states)
	if err != nil {
		return n, err
	}
	m, err := a.placeBatch(ctx, batch[half:], states)
	return n.plus(m), err
}

func (n Imported) plus(m Imported) Imported {
	return Imported{n.Created + m.Created, n.Updated + m.Updated, n.Unchanged + m.Unchanged}
}

// raced reports a unique violation or a deadlock.
func raced(err error) bool {
	var state interface{ SQLState() string }
	return errors.As(err, &state) && (state.SQLState() == "23505" || state.SQLState() == "40P01")
}

// place sets row unless that could move it backwards, and counts it.
func (a *Admin) place(row *store.Entity, state string, seq *sequence.Number, n *Imported) bool {
	position := a.rules.Import(seq)
	unmoved := row.Last == sequence.None && row.Floor == sequence.None && row.State == a.machine.Initial
	switch {
	case row.Revision == 0:
		n.Created++
	case row.Epoch == 0 && (unmoved || position.Last > row.Last):
		n.Updated++
		position.High, position.Floor = max(position.High, row.High), a.keepPruned(position.Floor, row.Floor)
	default:
		n.Unchanged++
		return false
	}
	row.Position, row.State = position, state
	return true
}

// keepPruned keeps the time of a prune, which is an unnumbered entity's floor.
func (a *Admin) keepPruned(imported, stored sequence.Number) sequence.Number {
	if a.rules.Mode == sequence.Arrival && stored > 0 {
		return stored
	}
	return imported
}
