package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Stuck is an entity that waits, with the most pressing of its waits.
type Stuck struct {
	Entity
	Wait Wait `json:"wait"`
}

// Stuck returns up to limit entities that wait, the longest waiting first. A
// kind of [Wait] other than "" returns only those.
func (a *Admin) Stuck(ctx context.Context, kind string, limit int) ([]Stuck, error) {
	kinds := Selection{Kind: kind}.kinds()
	rows, err := a.entities.BrowseWaits(ctx, store.Browse{Kinds: kinds, Limit: max(limit, 0)})
	if err != nil {
		return nil, err
	}
	return a.stuck(ctx, rows, kinds)
}

// stuck leaves out those that have stopped waiting.
func (a *Admin) stuck(ctx context.Context, rows []store.Listed, kinds []string) ([]Stuck, error) {
	snapshots, err := a.entities.InspectWaits(ctx, convert(rows, func(r store.Listed) string { return r.Key }), kinds)
	stuck := make([]Stuck, 0, len(snapshots))
	for _, s := range snapshots {
		if wait := waitOf(s); wait != nil {
			stuck = append(stuck, Stuck{standingOf(s), *wait})
		}
	}
	return stuck, err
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
	stored, err := a.entities.IllegalMoves(ctx)
	moves, index := []IllegalMove{}, map[IllegalMove]int{}
	for _, m := range stored {
		move := IllegalMove{State: a.state(m.State), Type: a.event(m.Type)}
		i, known := index[move]
		if !known {
			i, index[move], moves = len(moves), len(moves), append(moves, move)
		}
		if moves[i].Count += m.Count; moment(m.Last).After(moves[i].Last) {
			moves[i].Last = moment(m.Last)
		}
	}
	slices.SortStableFunc(moves, func(a, b IllegalMove) int { return cmp.Compare(b.Count, a.Count) })
	return moves, err
}

// ViolationTrend counts violations in n periods of the given length from start,
// by kind. A kind that has none is absent.
func (a *Admin) ViolationTrend(ctx context.Context, start time.Time, period time.Duration, n int) (map[string][]int64, error) {
	if period < time.Microsecond || n < 1 {
		return nil, fmt.Errorf("%w: a trend needs at least one period, of a microsecond or more", ErrInvalid)
	}
	return a.entities.ViolationTrend(ctx, start.UnixMicro(), period.Microseconds(), n)
}
