package store

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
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

// Inspect reads all that decides what a repair would do to the entities, without
// locking them. One that the store lacks has a Row.Revision of 0.
func (es Entities) Inspect(ctx context.Context, keys []string) ([]*entity.Snapshot, error) {
	snapshots := es.snapshots(keys)
	if err := es.Run(ctx, rowsOf(readRow, snapshots)); err != nil {
		return nil, err
	}
	return snapshots, readForRepair(ctx, es, snapshots, func(int) bool { return true })
}

var (
	askRejections = newQuestion("reset_at", "SELECT @i, seq, fingerprint, arrival, after, has_step, reason FROM inorder_rejected WHERE"+
		ofEntity+"AND reset_at = @reset_at", scanRejection)
	askSkippedTo = newQuestion("reset_at", "SELECT @i, coalesce(max(to_seq), -1) FROM inorder_skips WHERE"+ofEntity+soleSource+"AND reset_at = @reset_at",
		func() ([]any, func(*entity.Snapshot) error) {
			var to sequence.Number
			return []any{(*int64)(&to)}, func(s *entity.Snapshot) error { s.Past.SkippedTo = to; return nil }
		})
	askLatestBlocks = newQuestion("reset_at after", selectBlocks+`AND reset_at = @reset_at AND version >=
		(SELECT coalesce(max(version), 0) FROM inorder_history WHERE`+ofEntity+"AND reset_at = @reset_at AND version <= @after)"+blockOrder, scanBlock)
	askMoved = newQuestion("", selectBlocks, func() ([]any, func(*entity.Snapshot) error) {
		var steps []byte
		return []any{new(int64), new(int64), new(int64), new(int64), new(int64), &steps}, func(s *entity.Snapshot) error {
			s.Past.Moved = s.Past.Moved || entity.Steps(steps).Moves()
			return nil
		}
	})
)

func scanRejection() ([]any, func(*entity.Snapshot) error) {
	var r entity.Rejection
	var hasStep int64
	return []any{(*int64)(&r.Seq), &r.Fingerprint, &r.Arrival, &r.After, &hasStep, &r.Reason}, func(s *entity.Snapshot) error {
		r.HasStep = hasStep != 0
		s.Past.Rejections = append(s.Past.Rejections, r)
		return nil
	}
}

// readForRepair completes snapshots that have their rows.
func readForRepair(ctx context.Context, c Conn, snapshots []*entity.Snapshot, needsPast func(i int) bool) error {
	var qs questions
	for i, s := range snapshots {
		if qs.askLine(s, 1, 0); needsPast(i) {
			s.Past = &entity.Past{SkippedTo: sequence.None}
			qs.ask(askRejections, s).Int(s.Row.ResetAt)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return err
	}
	for _, s := range snapshots {
		if s.Past != nil && len(s.Past.Rejections) > 0 {
			first := s.Past.Rejections[0].After
			for _, r := range s.Past.Rejections {
				first = min(first, r.After)
			}
			qs.ask(askSkippedTo, s).Int(s.Row.ResetAt)
			qs.ask(askLatestBlocks, s).Int(s.Row.ResetAt, first)
		}
	}
	return qs.answer(ctx, c)
}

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
	if err := c.Run(ctx, rowsOf(lockRow, snapshots)); err != nil {
		return n, err
	}
	var qs questions
	for _, s := range snapshots {
		if s.Row.Version > 0 && s.MayBeUnmoved() {
			s.Past = &entity.Past{}
			qs.ask(askMoved, s)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return n, err
	}
	var changes amendments
	for i, s := range snapshots {
		change := s.Import(standings[i], now)
		switch changes.add(s, change); {
		case change == nil:
			n.Unchanged++
		case s.Row.Revision == 0:
			n.Created++
		default:
			n.Updated++
		}
	}
	return n, c.Run(ctx, Optimistic(changes)...)
}

// AmendOne locks an entity in a transaction that is not the store's own, and writes
// what decide makes of its row. If another writer creates the entity first, decide
// is called again: no unique violation aborts the transaction.
func AmendOne(ctx context.Context, c Conn, m *entity.Machine, key string, decide func(*entity.Snapshot) (*entity.Change, error)) error {
	for range 2 {
		s := &entity.Snapshot{Machine: m, Key: key}
		if err := c.Run(ctx, rowsOf(lockRow, []*entity.Snapshot{s})); err != nil {
			return err
		}
		change, err := decide(s)
		if err != nil || change == nil {
			return err
		}
		changes := []*Change{{Ref: refOf(s), Change: change}}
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
