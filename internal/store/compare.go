package store

import (
	"context"

	"github.com/inorder/inorder/sequence"
)

// Difference is an entity that stands differently in two stores.
type Difference struct {
	Ref
	Here, There Side
}

// Side is an entity in one of two stores. Its State is empty if that store lacks it.
type Side struct {
	State  string
	Seq    sequence.Number
	Parked int64
}

const selectDifferences = `
	SELECT key, machine, coalesce(h.state, ''), coalesce(h.seq, -1), coalesce(hw.parked, 0),
		coalesce(t.state, ''), coalesce(t.seq, -1), coalesce(tw.parked, 0)
	FROM main.inorder_entities h FULL JOIN other.inorder_entities t USING (key, machine)
		LEFT JOIN (SELECT key, machine, sum(parked) AS parked FROM main.inorder_waits GROUP BY key, machine) hw USING (key, machine)
		LEFT JOIN (SELECT key, machine, sum(parked) AS parked FROM other.inorder_waits GROUP BY key, machine) tw USING (key, machine)
	WHERE (h.state, h.seq, hw.parked) IS NOT (t.state, t.seq, tw.parked)`

// Differences compares all machines' entities with those in another SQLite file, which
// stays attached. It needs a SQLite store with one connection.
func Differences(ctx context.Context, c Conn, path string, fn func(Difference) error) error {
	if _, err := c.Exec(ctx, "ATTACH $1 AS other", path); err != nil {
		return err
	}
	return c.Query(ctx, selectDifferences, nil, scanning(func(r Row) (d Difference, err error) {
		d.Key, err = scanKey(r, &d.Machine, &d.Here.State, (*int64)(&d.Here.Seq), &d.Here.Parked,
			&d.There.State, (*int64)(&d.There.Seq), &d.There.Parked)
		return d, err
	}, fn))
}
