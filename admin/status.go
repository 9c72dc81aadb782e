package admin

import (
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Backlog is what waits in the store.
type Backlog struct {
	// Parked counts events, and the others count entities.
	Parked int64 `json:"parked"`
	// Waits has every kind of [Wait], with 0 where no entity has it.
	Waits map[string]int64 `json:"waits"`
	// Held counts those that only an operator or a changed machine can free:
	// hold, unknown_event, illegal_transition and below_first.
	Held int64 `json:"held"`
	// OldestGap and OldestHeld are when the longest such wait began, or zero.
	OldestGap  time.Time `json:"oldest_gap,omitzero"`
	OldestHeld time.Time `json:"oldest_held,omitzero"`
}

var (
	gapKinds  = []entity.WaitKind{entity.WaitGap, entity.WaitOverdue}
	heldKinds = []entity.WaitKind{entity.WaitHold, entity.WaitUnknownEvent, entity.WaitIllegal, entity.WaitBelowFirst}
	waitKinds = append(append([]entity.WaitKind{entity.WaitReady, entity.WaitRetry}, gapKinds...), heldKinds...)
)

// Backlog reads only the entities that wait, so its cost does not grow with
// the store.
func (a *Admin) Backlog(ctx context.Context) (Backlog, error) {
	b := Backlog{Waits: map[string]int64{}}
	since := map[entity.WaitKind]time.Time{}
	for _, kind := range waitKinds {
		b.Waits[string(kind)] = 0
	}
	err := a.query(ctx, `SELECT kind, count(*), CAST(sum(parked) AS bigint), min(since)
		FROM inorder_waits WHERE machine = $1 GROUP BY kind`, func(r store.Row) error {
		var kind string
		var entities, parked, oldest int64
		err := r.Scan(&kind, &entities, &parked, &oldest)
		b.Waits[kind], b.Parked, since[entity.WaitKind(kind)] = entities, b.Parked+parked, moment(oldest)
		return err
	})
	for _, kind := range gapKinds {
		b.OldestGap = earlier(b.OldestGap, since[kind])
	}
	for _, kind := range heldKinds {
		b.Held, b.OldestHeld = b.Held+b.Waits[string(kind)], earlier(b.OldestHeld, since[kind])
	}
	return b, err
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Status is what the store holds for a machine. Its counts are read one after
// another, so beside running consumers they may differ by what is in flight.
type Status struct {
	Machine  string `json:"machine"`
	Entities int64  `json:"entities"`
	// States counts entities. A state that has none is absent.
	States map[string]int64 `json:"states"`
	Backlog
	// Rejected counts the rejected events that are kept, without Malformed.
	Rejected  int64 `json:"rejected"`
	Malformed int64 `json:"malformed"`
	// Violations counts by kind those not pruned. A kind that has none is absent.
	Violations     map[string]int64 `json:"violations"`
	PendingRepairs int64            `json:"pending_repairs"`
	// Attention has a sentence for each thing that an operator should look at.
	Attention []string `json:"attention"`
}

// Status counts every entity, so it takes time in proportion to the store.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	s := Status{Machine: a.db.Machine.Name}
	var signs signs
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.States, err = a.states(ctx)
		return err
	})
	group.Go(func() error { return a.countTrouble(ctx, &s, &signs) })
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	for _, n := range s.States {
		s.Entities += n
	}
	s.Attention = a.attention(&s, signs)
	return s, nil
}

func (a *Admin) countTrouble(ctx context.Context, s *Status, signs *signs) (err error) {
	if s.Backlog, err = a.Backlog(ctx); err != nil {
		return err
	}
	if s.Violations, err = a.countBy(ctx, "SELECT kind, count(*) FROM inorder_violations WHERE machine = $1 GROUP BY kind"); err != nil {
		return err
	}
	if signs.rejected, err = a.countBy(ctx, "SELECT reason, count(*) FROM inorder_rejected WHERE machine = $1 GROUP BY reason"); err != nil {
		return err
	}
	for _, n := range signs.rejected {
		s.Rejected += n
	}
	return a.query(ctx, `SELECT (SELECT count(*) FROM inorder_malformed WHERE machine = $1), count(*), coalesce(min(requested_at), 0)
		FROM inorder_repairs WHERE machine = $1 AND done_at = 0`, func(r store.Row) error {
		return r.Scan(&s.Malformed, &s.PendingRepairs, &signs.oldestRequest)
	})
}

// StrandedStates counts the entities in each state that the machine no longer
// declares. Their next event would be held.
func (a *Admin) StrandedStates(ctx context.Context) (map[string]int64, error) {
	states, err := a.states(ctx)
	return a.stranded(states), err
}

func (a *Admin) stranded(states map[string]int64) map[string]int64 {
	states = maps.Clone(states)
	for _, declared := range a.db.Machine.Table.States() {
		delete(states, declared)
	}
	return states
}

func (a *Admin) states(ctx context.Context) (map[string]int64, error) {
	return a.countBy(ctx, "SELECT state, count(*) FROM inorder_entities WHERE machine = $1 GROUP BY state")
}

func (a *Admin) countBy(ctx context.Context, sql string) (map[string]int64, error) {
	counts := map[string]int64{}
	err := a.query(ctx, sql, func(r store.Row) error {
		var name string
		var n int64
		err := r.Scan(&name, &n)
		counts[name] = n
		return err
	})
	return counts, err
}
