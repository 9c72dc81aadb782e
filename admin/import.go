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
	// Source is whose number Seq is, if the machine has sources. An entity then has a row for
	// each, all with one State. One that has no Seq starts at its first number, unless none has.
	Source string
	// Position is as an export gives it, where that is no 64-bit number and Seq only counts events.
	Position string
	// Data, unless it is empty, is what the entity is to carry. One of its rows is enough.
	Data string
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
	// Updated were stored already, and behind their rows or given new data. Their parked events drain.
	Updated int64 `json:"updated"`
	// Unchanged had come as far as their rows, or further.
	Unchanged int64 `json:"unchanged"`
}

const (
	importBatch = 2000
	importBytes = 4 << 20
	importLanes = 3
)

// Import sets entities that are already under way, and never moves one
// backwards. A row sets an entity that is behind its number, or that has had no
// event applied, and never one that was reset. With sources, it must be behind in one
// and ahead in none; a source that has no row, and has moved past its own import,
// keeps the state and the data from changing. Events that were rejected for
// want of the import stay so until [Admin.Retry].
//
// An entity that has parked events, is in its rows' state and is level in every
// source takes their data, which is how bad data is repaired.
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
		p, err := a.checkRow(row, states)
		if err != nil {
			return Imported{}, &RowError{row.Line, err}
		}
		if err := sorted.add(p); err != nil {
			return Imported{}, err
		}
	}
	if err := distinct(&sorted, states, func(string, entity.Standing) error { return ctx.Err() }); err != nil {
		return Imported{}, err
	}
	return a.placeAll(ctx, &sorted, states)
}

func (a *Admin) checkRow(row ImportRow, states []string) (placement, error) {
	p := placement{key: row.Key, source: row.Source, wide: row.Position, data: row.Data, line: int64(row.Line), state: int64(slices.Index(states, a.state(row.State))), seq: int64(sequence.None)}
	switch {
	case row.Key == "":
		return p, errors.New("the key is missing")
	case len(row.Key) > decode.MaxKey:
		return p, fmt.Errorf("the key has %d bytes, over the limit of %d", len(row.Key), decode.MaxKey)
	case p.state < 0:
		return p, fmt.Errorf("the machine has no state %q; it has %q", row.State, states)
	case row.Source != "" && !a.sourced:
		return p, fmt.Errorf("the row has the source %.80q, but the machine has no sources", row.Source)
	case row.Source == "" && a.sourced && row.Seq != nil:
		return p, errors.New("the machine has sources, so a number needs the source that gave it")
	case len(row.Source) > entity.MaxSource:
		return p, fmt.Errorf("the source has %d bytes, over the limit of %d", len(row.Source), entity.MaxSource)
	case len(row.Data) > entity.MaxData:
		return p, fmt.Errorf("the data has %d bytes, over the limit of %d", len(row.Data), entity.MaxData)
	case p.wide != "" && (row.Seq == nil || a.entities.Machine.Rules.Mode != sequence.Increasing):
		return p, errors.New("a position needs a seq beside it, and the mode increasing")
	case row.Seq != nil && *row.Seq < 0:
		return p, fmt.Errorf("the number %d is negative", *row.Seq)
	case row.Seq != nil:
		p.seq = int64(*row.Seq)
	}
	return p, a.checkSource(row.Source)
}

// distinct hands fn each key once, in order, with all that its rows say.
func distinct(sorted *sorter, states []string, fn func(string, entity.Standing) error) error {
	var last, withData placement
	var to entity.Standing
	flush := func() error {
		if last.key == "" {
			return nil
		}
		return fn(last.key, to)
	}
	if err := sorted.each(func(p placement) error {
		switch {
		case p.key != last.key:
			if err := flush(); err != nil {
				return err
			}
			to, withData = entity.Standing{State: states[p.state]}, placement{}
		case p.state != last.state || p.source == last.source && (p.seq != last.seq || p.wide != last.wide):
			return p.conflict(last, "another state or number")
		case p.data != "" && withData.data != "" && p.data != withData.data:
			return p.conflict(withData, "other data")
		}
		if last = p; p.data != "" {
			withData, to.Data = p, []byte(p.data)
		}
		if p.wide != "" {
			if to.Wide == nil {
				to.Wide = map[string]string{}
			}
			to.Wide[p.source] = p.wide
		}
		switch n := sequence.Number(p.seq); {
		case n == sequence.None:
		case p.source == "":
			to.Seq = &n
		case to.Sources == nil:
			to.Sources = map[string]sequence.Number{p.source: n}
		default:
			to.Sources[p.source] = n
		}
		return nil
	}); err != nil {
		return err
	}
	return flush()
}

func (p placement) conflict(other placement, with string) error {
	return &RowError{int(max(p.line, other.line)), fmt.Errorf("the key %q is also on line %d, with %s", p.key, min(p.line, other.line), with)}
}

// batch is the part of an import that one transaction writes.
type batch struct {
	keys        []string
	standings   []entity.Standing
	rows, bytes int
}

func (b *batch) add(key string, to entity.Standing) (full bool) {
	b.keys, b.standings = append(b.keys, key), append(b.standings, to)
	b.rows, b.bytes = b.rows+max(1, len(to.Sources)), b.bytes+len(to.Data)
	return b.rows >= importBatch || b.bytes >= importBytes
}

func (a *Admin) placeAll(ctx context.Context, sorted *sorter, states []string) (Imported, error) {
	var total Imported
	var mu sync.Mutex
	var next batch
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(importLanes, a.entities.Lanes()))
	flush := func() {
		mine := next
		next = batch{}
		group.Go(func() error {
			n, err := a.entities.Import(ctx, mine.keys, mine.standings, now())
			mu.Lock()
			defer mu.Unlock()
			total = Imported{total.Created + n.Created, total.Updated + n.Updated, total.Unchanged + n.Unchanged}
			return err
		})
	}
	err := distinct(sorted, states, func(key string, to entity.Standing) error {
		if next.add(key, to) {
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
