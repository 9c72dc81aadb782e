package admin

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Backlog is what waits in the store.
type Backlog struct {
	// Parked counts events, and the others count entities.
	Parked int64 `json:"parked"`
	// Waits has every kind of [Wait], with 0 where no entity has it. An entity whose
	// sources wait for different things is counted once under each kind.
	Waits map[string]int64 `json:"waits"`
	// Held counts those that only an operator or a changed machine can free:
	// hold, unknown_event, illegal_transition and below_first.
	Held int64 `json:"held"`
	// Deferred counts those with an event that waits for a state, timed out or not.
	Deferred int64 `json:"deferred,omitempty"`
	// OldestGap, OldestHeld and OldestDeferred are when the longest such wait began, or zero.
	OldestGap      time.Time `json:"oldest_gap,omitzero"`
	OldestHeld     time.Time `json:"oldest_held,omitzero"`
	OldestDeferred time.Time `json:"oldest_deferred,omitzero"`

	Deadlines DueDeadlines `json:"due_deadlines,omitzero"`

	mixes []store.Mix
}

// DueDeadlines counts the deadlines that are due, and have yet to raise their events.
type DueDeadlines struct {
	// Lagging wait for a consumer, or for its group to catch up. Delayed wait for their
	// entities' own events.
	Lagging int64 `json:"lagging"`
	Delayed int64 `json:"delayed"`
	// OldestLagging and OldestDelayed are when the longest such wait began, or zero.
	OldestLagging time.Time `json:"oldest_lagging,omitzero"`
	OldestDelayed time.Time `json:"oldest_delayed,omitzero"`
}

// Count is of both kinds.
func (d DueDeadlines) Count() int64 { return d.Lagging + d.Delayed }

var (
	gapKinds      = []entity.WaitKind{entity.WaitGap, entity.WaitOverdue}
	deferredKinds = []entity.WaitKind{entity.WaitDeferred, entity.WaitDeferredOverdue}
	heldKinds     = []entity.WaitKind{entity.WaitHold, entity.WaitUnknownEvent, entity.WaitIllegal, entity.WaitBelowFirst}
	stuckKinds    = slices.Concat([]entity.WaitKind{entity.WaitRetry}, gapKinds, deferredKinds, heldKinds)
	waitKinds     = slices.Concat([]entity.WaitKind{entity.WaitReady, entity.WaitQueued}, stuckKinds)
)

// Backlog reads only the entities that wait and the deadlines that are due, so its cost
// does not grow with the store.
func (a *Admin) Backlog(ctx context.Context) (Backlog, error) {
	b := Backlog{Waits: map[string]int64{}}
	waits, err := a.entities.Waits(ctx)
	for _, w := range waits {
		b.Parked, b.mixes = b.Parked+w.Parked, append(b.mixes, store.Mix{Kinds: []entity.WaitKind{w.Kind}, Entities: w.Lines})
	}
	if err == nil && slices.ContainsFunc(waits, func(w store.Waiting) bool { return w.Shared }) {
		b.mixes, err = a.entities.Mixes(ctx, waitKinds)
	}
	for _, kind := range waitKinds {
		b.Waits[string(kind)] = b.having(kind)
	}
	b.Held, b.Deferred = b.having(heldKinds...), b.having(deferredKinds...)
	b.OldestGap, b.OldestHeld, b.OldestDeferred = oldest(waits, gapKinds), oldest(waits, heldKinds), oldest(waits, deferredKinds)
	if err != nil || !a.entities.Machine.Table.HasDeadlines() {
		return b, err
	}
	due, err := a.entities.DueDeadlines(ctx, now())
	b.Deadlines = DueDeadlines{due.Lagging, due.Delayed, moment(due.OldestLagging), moment(due.OldestDelayed)}
	return b, err
}

// Waiting counts the entities that a [Selection] of that kind of wait lists.
func (b Backlog) Waiting(kind string) int64 {
	if kind == "" {
		return b.having(stuckKinds...)
	}
	if group := kindGroups[kind]; group != nil {
		return b.having(group...)
	}
	return b.Waits[kind]
}

// having counts the entities that have any of the kinds.
func (b Backlog) having(kinds ...entity.WaitKind) (n int64) {
	for _, mix := range b.mixes {
		if slices.ContainsFunc(mix.Kinds, func(k entity.WaitKind) bool { return slices.Contains(kinds, k) }) {
			n += mix.Entities
		}
	}
	return n
}

func oldest(waits []store.Waiting, kinds []entity.WaitKind) time.Time {
	var since entity.Micros
	for _, w := range waits {
		if slices.Contains(kinds, w.Kind) && (since == 0 || w.Since < since) {
			since = w.Since
		}
	}
	return moment(since)
}
