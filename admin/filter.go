package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Filter selects the entities, or with sources each of their sources, for which every
// field that is set matches, and for which the repair would do something.
// Reason and Type describe the event
// that the repair is about: the first parked one, or a rejected one that would
// be tried again.
type Filter struct {
	// Reason is a kind of [Wait], where gap and deferred include their timeouts, or a
	// reason for rejection: illegal_transition, handler, exec_one, skipped, conflict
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
		return append(held, entity.Gap, entity.GapTimeout, string(entity.WaitDeferred), string(entity.WaitDeferredOverdue))
	case entity.Retry:
		return append(held, entity.ByHandler, entity.ByExecOne, entity.Skipped, entity.Malformed)
	}
	return []string{entity.Conflict, entity.Stale}
}

// admits leaves out a source whose matching events the action cannot reach, lest it be done
// to some other event: rejections that are beyond repair, and a line behind a more pressing one.
func admits(f store.Filter, action string, c store.Candidate, s *entity.Snapshot) bool {
	plan := s.Repair(action, now())
	switch {
	case f.State != "" && f.State != s.Row.State, plan.Change == nil:
		return false
	case action == entity.Reset:
		refused := s.Restart().Refused
		return f.OnlyState() || len(refused) > 0 && c.After >= refused[0].After
	case c.Waits && f.Matches(s):
		return true
	}
	rewind := s.Rewind()
	return len(rewind) > 0 && c.Version >= rewind[0].Version || c.ByDeadline && raisesAgain(plan)
}

// raisesAgain says that a plan brings back a deadline's event that was rejected.
func raisesAgain(plan entity.Plan) bool {
	return plan.Change != nil && slices.ContainsFunc(plan.Change.Amendment.Readmit, func(r entity.Readmission) bool { return r.Seq == entity.ByDeadline })
}

// match hands fn the matching sources, a page at a time in key order.
func (a *Admin) match(ctx context.Context, action string, f store.Filter, fn func([]*entity.Snapshot) error) error {
	if known := reasons(action); f.Reason != "" && !slices.Contains(known, f.Reason) {
		return fmt.Errorf("%w: %s cannot select by the reason %q, only by %q", ErrInvalid, action, f.Reason, known)
	}
	for after := (store.Target{}); ; {
		page, err := a.entities.Candidates(ctx, action, f, after, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Target
		snapshots, err := a.entities.InspectTargets(ctx, convert(page, func(c store.Candidate) store.Target { return c.Target }))
		if err != nil {
			return err
		}
		var matches []*entity.Snapshot
		for i, s := range snapshots {
			if admits(f, action, page[i], s) {
				matches = append(matches, s)
			}
		}
		if err := fn(matches); err != nil {
			return err
		}
	}
}

// pick returns the source that a repair of one key is for. With none named, that is the
// one which most stops the entity. If the action does nothing there, it may for a deadline
// or for the latest rejection.
func (a *Admin) pick(ctx context.Context, action, key, source string) (*entity.Snapshot, error) {
	targets := []store.Target{{Key: key, Source: source, AnySource: source == ""}}
	if a.sourced && source == "" {
		targets = append(targets, store.Target{Key: key})
		if err := a.entities.Rejected(ctx, store.Scope{Key: key, Limit: 1}, func(k store.Kept) error {
			targets = append(targets, store.Target{Key: key, Source: k.Source})
			return nil
		}); err != nil {
			return nil, err
		}
	}
	found, err := a.entities.InspectTargets(ctx, targets)
	switch {
	case err != nil:
		return nil, err
	case found[0].Row.Revision == 0:
		return nil, a.notFound(key)
	}
	return found[max(0, slices.IndexFunc(found, func(s *entity.Snapshot) bool { return s.Repair(action, now()).Change != nil }))], nil
}
