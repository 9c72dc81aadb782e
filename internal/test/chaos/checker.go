package main

import (
	"context"
	"math/bits"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The handlers' table has no constraint that could hide a repeat. An entity's
// commits never overlap, so among its rows id gives their order.
const (
	createEffects = `CREATE TABLE effects (id bigserial, entity int, seq int, kind text,
		from_state text, to_state text, rejected boolean, member smallint)`
	insertEffect = `INSERT INTO effects (entity, seq, kind, from_state, to_state, rejected, member)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`
)

// verdict counts the events that broke a guarantee.
type verdict struct {
	// lost: it has no row, though a later event of its entity has.
	lost int
	// repeated: a further row for it.
	repeated int
	// reordered: its row came after that of a later event.
	reordered int
	// illegal: its row has another type, states or outcome than the model gives,
	// or it was never sent.
	illegal int
	// stuck: it has no row, and nor has any later event of its entity.
	stuck int
}

// check compares the handlers' table with the workload. It reads none of the
// library's tables.
func check(ctx context.Context, db *pgxpool.Pool, w workload) (v verdict, err error) {
	seen := make([]uint16, w.entities) // bit n-1 stands for number n
	var e event
	var s step
	rows, _ := db.Query(ctx, "SELECT entity, seq, kind, from_state, to_state, rejected FROM effects ORDER BY id")
	_, err = pgx.ForEachRow(rows, []any{&e.entity, &e.seq, &s.kind, &s.from, &s.to, &s.rejected}, func() error {
		if e.entity < 0 || e.entity >= w.entities || e.seq < 1 || e.seq > lifeLength {
			v.illegal++
			return nil
		}
		bit := uint16(1) << (e.seq - 1)
		if seen[e.entity]&bit != 0 {
			v.repeated++
		} else if seen[e.entity] > bit {
			v.reordered++
		}
		if s != w.step(e) {
			v.illegal++
		}
		seen[e.entity] |= bit
		return nil
	})
	for _, numbers := range seen {
		v.lost += bits.Len16(numbers) - bits.OnesCount16(numbers)
		v.stuck += lifeLength - bits.Len16(numbers)
	}
	return v, err
}
