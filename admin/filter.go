package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Filter selects the entities for which every field that is set matches, and
// for which the repair would do something. Reason and Type describe the event
// that the repair is about: the first parked one, or a rejected one that would
// be tried again.
type Filter struct {
	// Reason is a kind of [Wait], where gap includes gap_timeout, or a reason
	// for rejection: illegal_transition, handler, exec_one, skipped, conflict
	// or stale.
	Reason string
	State  string
	Type   string
}

// reasons returns those that an action can select by.
func reasons(action string) []string {
	held := []string{string(entity.WaitRetry)}
	for _, kind := range heldKinds {
		held = append(held, string(kind))
	}
	switch action {
	case entity.Skip:
		return append(held, entity.Gap, entity.GapTimeout)
	case entity.Retry:
		return append(held, entity.ByHandler, entity.ByExecOne, entity.Skipped, entity.Malformed)
	}
	return []string{entity.Conflict, entity.Stale}
}

// admits leaves out an entity whose matching rejections are beyond repair, lest
// the action be done to some other event of it.
func (f Filter) admits(action string, c store.Candidate, s *entity.Snapshot) bool {
	switch {
	case f.State != "" && f.State != s.Row.State, s.Repair(action, now()).Change == nil:
		return false
	case action == entity.Reset:
		refused := s.Restart().Refused
		return store.Filter(f).OnlyState() || len(refused) > 0 && c.After >= refused[0].After
	}
	rewind := s.Rewind()
	return c.Waits || len(rewind) > 0 && c.Version >= rewind[0].Version
}

// match hands fn the matching entities, a page at a time in key order.
func (a *Admin) match(ctx context.Context, action string, f Filter, fn func([]*entity.Snapshot) error) error {
	if known := reasons(action); f.Reason != "" && !slices.Contains(known, f.Reason) {
		return fmt.Errorf("%w: %s cannot select by the reason %q, only by %q", ErrInvalid, action, f.Reason, known)
	}
	for after := ""; ; {
		page, err := a.entities.Candidates(ctx, action, store.Filter(f), after, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Key
		snapshots, err := a.entities.Inspect(ctx, convert(page, func(c store.Candidate) string { return c.Key }))
		if err != nil {
			return err
		}
		var matches []*entity.Snapshot
		for i, s := range snapshots {
			if f.admits(action, page[i], s) {
				matches = append(matches, s)
			}
		}
		if err := fn(matches); err != nil {
			return err
		}
	}
}
