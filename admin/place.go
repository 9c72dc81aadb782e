package admin

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// placeBatch writes a part of an import in one transaction. If a consumer creates
// one of its entities meanwhile it goes on by halves, since a busy consumer could
// win against the whole every time.
func (a *Admin) placeBatch(ctx context.Context, batch []placement, states []string) (n Imported, err error) {
	err = a.db.InTx(ctx, func(c store.Conn) (err error) {
		n, err = a.placeLocked(ctx, c, batch, states)
		return err
	})
	switch {
	case err == nil:
		return n, nil
	case !raced(err):
		return Imported{}, err
	}
	if n, err = a.placeBatch(ctx, batch[:len(batch)/2], states); err != nil {
		return n, err
	}
	m, err := a.placeBatch(ctx, batch[len(batch)/2:], states)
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

func (a *Admin) placeLocked(ctx context.Context, c store.Conn, batch []placement, states []string) (n Imported, err error) {
	t := a.target()
	refs, rows := make([]store.Ref, len(batch)), make([]store.Entity, len(batch))
	for i, p := range batch {
		refs[i] = store.Ref{Machine: t.Machine, Key: p.key}
	}
	if err := c.Run(ctx, store.LockEntities(refs, rows)); err != nil {
		return n, err
	}
	unmoved, err := a.unmoved(ctx, c, refs, rows)
	if err != nil {
		return n, err
	}
	changes := make([]*store.Change, 0, len(batch))
	for i, row := range rows {
		placed := a.place(row, states[batch[i].state], a.rules.Import(number(batch[i].seq)), unmoved[i])
		switch {
		case placed == row:
			n.Unchanged++
			continue
		case row.Revision == 0:
			n.Created++
		default:
			n.Updated++
		}
		changes = append(changes, repair.Wake(refs[i], placed, t.Now))
	}
	return n, c.Run(ctx, store.Optimistic(changes)...)
}

var findApplied = store.NewStatement(store.RefParams+"i", "SELECT @i FROM inorder_history WHERE"+mine+"AND outcome = 'applied' LIMIT 1")

// unmoved reports for each entity whether it is known never to have left the
// initial state, nor to have been imported.
func (a *Admin) unmoved(ctx context.Context, c store.Conn, refs []store.Ref, rows []store.Entity) ([]bool, error) {
	unmoved, applied := make([]bool, len(rows)), findApplied.Set(0)
	for i, row := range rows {
		if unmoved[i] = row.State == a.machine.Initial && row.Floor == sequence.None; unmoved[i] {
			applied.Ref(refs[i]).Int(int64(i))
		}
	}
	applied.Each = func(r store.Row) error {
		var i int
		err := r.Scan(&i)
		unmoved[i] = false
		return err
	}
	return unmoved, c.Run(ctx, applied)
}

// place returns what an import makes of a row.
func (a *Admin) place(row store.Entity, state string, to sequence.Position, unmoved bool) store.Entity {
	switch {
	case row.Revision == 0:
		row.Position = to
	case row.Epoch != 0, !unmoved && to.Last <= row.Last:
		return row
	case row.Last == sequence.None && row.Floor < 0:
		row.Last, row.High, row.Floor = to.Last, max(row.High, to.High), to.Floor
	default:
		row.Last, row.High, row.Floor = max(row.Last, to.Last), max(row.High, to.High), max(row.Floor, to.Floor)
	}
	row.State = state
	return row
}
