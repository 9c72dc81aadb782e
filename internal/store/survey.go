package store

import (
	"context"
	"strconv"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// Waiting sums up the lines that have one kind of wait.
type Waiting struct {
	Kind          entity.WaitKind
	Lines, Parked int64
	Since         entity.Micros
	// Shared says that one of them may not be its entity's only line.
	Shared bool
}

// Waits reads only the entities that wait.
func (es Entities) Waits(ctx context.Context) ([]Waiting, error) {
	return collect(ctx, es, "SELECT kind, count(*), CAST(sum(parked) AS bigint), min(since), max(alike) FROM inorder_waits"+ofMachine+"GROUP BY kind",
		func(r Row) (w Waiting, err error) {
			var alike string
			err = r.Scan((*string)(&w.Kind), &w.Lines, &w.Parked, &w.Since, &alike)
			w.Shared = alike != ""
			return w, err
		})
}

// Mix counts the entities whose lines have just these kinds of wait.
type Mix struct {
	Kinds    []entity.WaitKind
	Entities int64
}

// Mixes counts each entity that waits once. It passes over the kinds that are not given.
func (es Entities) Mixes(ctx context.Context, kinds []entity.WaitKind) ([]Mix, error) {
	var c browseTerms
	bit := "CASE kind"
	for i, kind := range kinds {
		bit += " WHEN " + c.param(string(kind)) + " THEN " + strconv.Itoa(1<<i)
	}
	return collect(ctx, es, "SELECT bits, count(*) FROM (SELECT sum(DISTINCT "+bit+" ELSE 0 END) AS bits FROM inorder_waits"+ofMachine+"GROUP BY key) AS w GROUP BY bits",
		func(r Row) (m Mix, err error) {
			var bits int64
			err = r.Scan(&bits, &m.Entities)
			for i, kind := range kinds {
				if bits&(1<<i) != 0 {
					m.Kinds = append(m.Kinds, kind)
				}
			}
			return m, err
		}, c.args...)
}

// Extent is how much there is of one entity, however little of it was read.
type Extent struct{ Sources, Lines, Parked int64 }

// Extent counts a stored entity's named sources, its lines and their events.
func (es Entities) Extent(ctx context.Context, s *entity.Snapshot) (x Extent, err error) {
	_, err = QueryRow(ctx, es, "SELECT (SELECT count(*) FROM inorder_sources"+ofMachine+ofKey+"), count(*), CAST(coalesce(sum(parked), 0) AS bigint) "+
		"FROM inorder_waits"+ofMachine+ofKey, []any{es.Machine.Name, []byte(s.Key)}, &x.Sources, &x.Lines, &x.Parked)
	for range s.Row.Sources.All() {
		x.Sources++
	}
	return x, err
}

// States counts the entities in each state.
func (es Entities) States(ctx context.Context) (map[string]int64, error) {
	return es.countBy(ctx, "state", "inorder_entities")
}

func (es Entities) countBy(ctx context.Context, column, table string) (map[string]int64, error) {
	counts := map[string]int64{}
	return counts, es.query(ctx, "SELECT "+column+", count(*) FROM "+table+ofMachine+"GROUP BY 1", func(r Row) error {
		var name string
		var n int64
		err := r.Scan(&name, &n)
		counts[name] = n
		return err
	})
}

// Trouble counts what has gone wrong for a machine.
type Trouble struct {
	// Violations are by kind, and Rejected by reason.
	Violations, Rejected map[string]int64
	Malformed            int64
	// Unseen counts the entities whose lookup is being retried.
	Unseen         int64
	PendingRepairs int64
	OldestRequest  entity.Micros
	// Truncations are oldest first.
	Truncations []Truncation
}

// Truncation is one that was recorded.
type Truncation struct {
	stream.Truncation
	At entity.Micros
}

var countTrouble = "SELECT (SELECT count(*) FROM inorder_malformed" + ofMachine + `),
	(SELECT count(DISTINCT key) FROM inorder_waits AS w` + ofMachine + `AND kind = 'retry'
		AND (SELECT unknown FROM inorder_entities` + ofMachine + "AND key = w.key) = " + strconv.Itoa(unknownAll) + `),
	count(*), coalesce(min(requested_at), 0) FROM inorder_repairs` + ofMachine + "AND done_at = 0"

// Trouble reads its counts one after another.
func (es Entities) Trouble(ctx context.Context) (t Trouble, err error) {
	if t.Violations, err = es.countBy(ctx, "kind", "inorder_violations"); err != nil {
		return t, err
	}
	if t.Rejected, err = es.countBy(ctx, "reason", "inorder_rejected"); err != nil {
		return t, err
	}
	if err := es.query(ctx, countTrouble, func(r Row) error {
		return r.Scan(&t.Malformed, &t.Unseen, &t.PendingRepairs, &t.OldestRequest)
	}); err != nil {
		return t, err
	}
	t.Truncations, err = collect(ctx, es, "SELECT topic, part, from_pos, to_pos, at FROM inorder_truncations"+ofMachine+"ORDER BY at, topic, part",
		func(r Row) (c Truncation, err error) {
			err = r.Scan(&c.Partition.Topic, &c.Partition.Index, (*int64)(&c.From), (*int64)(&c.To), &c.At)
			return c, err
		})
	return t, err
}

// IllegalMove counts the attempts at an event in a state that forbids it.
type IllegalMove struct {
	State, Type string
	Count       int64
	Last        entity.Micros
}

// IllegalMoves returns the commonest first.
func (es Entities) IllegalMoves(ctx context.Context) ([]IllegalMove, error) {
	return collect(ctx, es, "SELECT state, type, count(*), max(at) FROM inorder_violations"+ofMachine+
		"AND kind = 'illegal_transition' GROUP BY state, type ORDER BY 3 DESC, 1, 2", func(r Row) (m IllegalMove, err error) {
		err = r.Scan(&m.State, &m.Type, &m.Count, &m.Last)
		return m, err
	})
}

// ViolationTrend counts violations by kind, in n periods of a length.
func (es Entities) ViolationTrend(ctx context.Context, from, length entity.Micros, n int) (map[string][]int64, error) {
	trend := map[string][]int64{}
	return trend, es.query(ctx, "SELECT kind, (at - $2) / $3, count(*) FROM inorder_violations"+ofMachine+"AND at >= $2 AND at < $4 GROUP BY 1, 2",
		func(r Row) error {
			var kind string
			var i, violations int64
			if err := r.Scan(&kind, &i, &violations); err != nil {
				return err
			}
			if trend[kind] == nil {
				trend[kind] = make([]int64, n)
			}
			trend[kind][i] = violations
			return nil
		}, from, length, from+length*int64(n))
}
