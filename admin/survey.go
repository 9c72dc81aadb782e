package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Stuck is an entity that waits.
type Stuck struct {
	Entity
	Wait Wait `json:"wait"`
}

// Stuck returns up to limit entities that wait, the longest waiting first. A
// kind of [Wait] other than "" returns only those.
func (a *Admin) Stuck(ctx context.Context, kind string, limit int) ([]Stuck, error) {
	keys, err := collect(ctx, a, `SELECT key FROM inorder_waits WHERE machine = $1
		AND (kind = $2 OR $2 = '' AND kind <> 'ready') ORDER BY since, key LIMIT $3`, scanKey, store.Printable(kind), max(limit, 0))
	if err != nil {
		return nil, err
	}
	entities, err := a.db.Inspect(ctx, keys)
	stuck := make([]Stuck, 0, len(entities))
	for _, e := range entities {
		if wait := waitOf(e); wait != nil {
			stuck = append(stuck, Stuck{entityOf(e), *wait})
		}
	}
	return stuck, err
}

func scanKey(r store.Row) (string, error) {
	var key []byte
	err := r.Scan(&key)
	return string(key), err
}

// IllegalMove is an event that was attempted in a state that forbids it.
type IllegalMove struct {
	State string    `json:"state"`
	Type  string    `json:"type"`
	Count int64     `json:"count"`
	Last  time.Time `json:"last"`
}

// IllegalMoves counts the illegal_transition violations, the commonest first.
func (a *Admin) IllegalMoves(ctx context.Context) ([]IllegalMove, error) {
	return collect(ctx, a, `SELECT state, type, count(*), max(at) FROM inorder_violations
		WHERE machine = $1 AND kind = 'illegal_transition' GROUP BY state, type ORDER BY 3 DESC, 1, 2`,
		func(r store.Row) (m IllegalMove, err error) {
			var last int64
			err = r.Scan(&m.State, &m.Type, &m.Count, &last)
			m.Last = moment(last)
			return m, err
		})
}

// ViolationTrend counts violations in n periods of the given length from start,
// by kind. A kind that has none is absent.
func (a *Admin) ViolationTrend(ctx context.Context, start time.Time, period time.Duration, n int) (map[string][]int64, error) {
	if period < time.Microsecond || n < 1 {
		return nil, fmt.Errorf("%w: a trend needs at least one period, of a microsecond or more", ErrInvalid)
	}
	from, length := start.UnixMicro(), period.Microseconds()
	trend := map[string][]int64{}
	err := a.query(ctx, `SELECT kind, (at - $2) / $3, count(*) FROM inorder_violations
		WHERE machine = $1 AND at >= $2 AND at < $4 GROUP BY 1, 2`, func(r store.Row) error {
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
	return trend, err
}
