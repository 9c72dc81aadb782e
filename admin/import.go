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
	"github.com/inorder/inorder/internal/entity"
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
// backwards. A row sets an entity that is behind its number, or that has had no
// event applied, and never one that was reset. Events that were rejected for
// want of the import stay so until [Admin.Retry].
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
	states := a.entities.Machine.Table.States()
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
	group.SetLimit(min(importLanes, a.entities.Lanes()))
	flush := func() {
		mine := batch
		batch = make([]placement, 0, importBatch)
		group.Go(func() error {
			n, err := a.placeBatch(ctx, mine, states)
			mu.Lock()
			defer mu.Unlock()
			total = Imported{total.Created + n.Created, total.Updated + n.Updated, total.Unchanged + n.Unchanged}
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

// placeBatch writes a part of an import in one transaction.
func (a *Admin) placeBatch(ctx context.Context, batch []placement, states []string) (store.Imported, error) {
	keys, standings := make([]string, len(batch)), make([]entity.Standing, len(batch))
	for i, p := range batch {
		keys[i], standings[i] = p.key, entity.Standing{State: states[p.state], Seq: number(sequence.Number(p.seq))}
	}
	return a.entities.Import(ctx, keys, standings, now())
}
