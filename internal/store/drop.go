package store

import (
	"context"
	"errors"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// Drop is the action under which a drop is recorded.
const Drop = "drop"

// Drop fences the machine's consumers off, and removes all that it has stored but the digests
// of its forgotten keys. It reports the entities removed so far. Cut short, it can be repeated.
func (es Entities) Drop(ctx context.Context, reason string, clock func() entity.Micros, report func(entities int64)) error {
	for {
		era, err := ReadEra(ctx, es, es.Machine.Name)
		switch {
		case err != nil, era.Stage == Dropped:
			return err
		case era.Stage == Dropping:
			err = es.dropAll(ctx, &era, reason, clock, report)
		default:
			err = es.advance(ctx, &era, Dropping, era.Round, func(Conn) error { return nil })
		}
		if err != nil && !errors.Is(err, ErrOutdated) {
			return err
		}
	}
}

func (es Entities) dropAll(ctx context.Context, era *Era, reason string, clock func() entity.Micros, report func(int64)) error {
	if err := es.awaitWriters(ctx); err != nil {
		return err
	}
	var removed int64
	for s := (sweep{tables: slices.Concat(entityTables, []string{"inorder_malformed", "inorder_repairs"})}); len(s.tables) > 0; {
		n, err := s.deleteNext(ctx, es.In(era))
		if err != nil {
			return err
		}
		removed += n
		report(removed)
	}
	return es.advance(ctx, era, Dropped, era.Round+1, func(c Conn) error {
		if err := es.deleteWhere(ctx, c, slices.Concat(roundTables, []string{"inorder_unrecorded", "inorder_replays", "inorder_truncations"}), ""); err != nil {
			return err
		}
		if _, err := c.Exec(ctx, "UPDATE inorder_bindings SET inherits = 0, looks_up = 0, clears = 0, erases = 0"+ofMachine, es.Machine.Name); err != nil {
			return err
		}
		return c.Run(ctx, es.done(Drop, reason, "dropped the machine", clock()))
	})
}
