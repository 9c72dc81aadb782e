package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Request asks for a repair of one entity by its Key, or of all that match Where.
type Request struct {
	Key   string
	Where Filter
	// Reason is why, in the operator's words. It is recorded.
	Reason string
	// DryRun reports what would be requested, and records nothing.
	DryRun bool
	// Source is for a machine with sources. Without it, a skip or a retry of one key is for
	// what most stops the entity, and Where is applied to every source. A reset needs it,
	// unless Where has a Reason or a Type to tell the sources by.
	Source string
}

// Receipt is what a [Request] came to.
type Receipt struct {
	Action string `json:"action"`
	DryRun bool   `json:"dry_run"`
	// Requested counts the entities to be repaired, or their sources. AlreadyPending counts those
	// of them that had the same request, which was not doubled.
	Requested      int64 `json:"requested"`
	AlreadyPending int64 `json:"already_pending"`
	// Sample has the first 20.
	Sample []Effect `json:"sample"`
	// Entities counts those whose sources they are, if the machine has sources.
	Entities int64 `json:"entities,omitempty"`

	ids     []int64
	lastKey string
}

// Effect is what a repair does to one entity.
type Effect struct {
	Keyed
	Effect string `json:"effect"`
	Sourced
}

const (
	sampleSize = 20
	pageSize   = 1000
	awaitEvery = 50 * time.Millisecond
)

// Skip gives up on the missing numbers, or on the deferred, held or failing event, at the
// head of an entity's line. An event is kept as rejected; a skipped number that
// arrives after all is stale.
//
// Like Retry and Reset, it returns [ErrNothingToDo] or [ErrNotFound] for a key
// that it could do nothing for, and an empty receipt for a filter that matches
// no entity; or [ErrInvalid], if the machine has no such state or source.
// A skip or a retry lapses if its entity moves on first.
func (a *Admin) Skip(ctx context.Context, r Request) (Receipt, error) {
	return a.request(ctx, entity.Skip, r)
}

// Retry tries a held or failing event now. Otherwise it rewinds to the first
// event rejected since the last one that was applied or skipped over.
//
// With the reason "malformed" it has all malformed records read again, by the running
// consumers' mapping. Those that now hold an event arrive like any other.
func (a *Admin) Retry(ctx context.Context, r Request) (Receipt, error) {
	return a.request(ctx, entity.Retry, r)
}

// Reset starts an entity's numbering afresh, after its producer did, and keeps
// its state. The latest run of events rejected as conflict or stale is tried
// again under the new numbering.
func (a *Admin) Reset(ctx context.Context, r Request) (Receipt, error) {
	return a.request(ctx, entity.Reset, r)
}

func (a *Admin) request(ctx context.Context, action string, r Request) (Receipt, error) {
	receipt := Receipt{Action: action, DryRun: r.DryRun, Sample: []Effect{}}
	where := store.Filter{Reason: r.Where.Reason, State: a.state(r.Where.State), Type: r.Where.Type, Source: r.Source}
	switch name := a.entities.Machine.Name; {
	case (r.Key == "") == (r.Where == Filter{}):
		return receipt, fmt.Errorf("%w: give either a key, or a reason, state or event type to select by", ErrInvalid)
	case r.Source != "" && !a.sourced:
		return receipt, fmt.Errorf("%w: machine %q has no sources", ErrInvalid, name)
	case r.Source == "" && a.sourced && action == entity.Reset && where.OnlyState():
		return receipt, fmt.Errorf("%w: each source of machine %q has its own numbering, so name the source to reset (--source)", ErrInvalid, name)
	}
	if err := a.checkMode(ctx); err != nil {
		return receipt, err
	}
	if action == entity.Retry && r.Where.Reason == entity.Malformed {
		err := a.retryMalformed(ctx, r, &receipt)
		return receipt, err
	}
	submit := func(snapshots []*entity.Snapshot) error { return a.submit(ctx, snapshots, r.Reason, &receipt) }
	if r.Key == "" {
		err := a.match(ctx, action, where, submit)
		if err == nil && receipt.Requested == 0 {
			err = a.checkNames(r)
		}
		return receipt, err
	}
	s, err := a.pick(ctx, action, r.Key, r.Source)
	if err != nil {
		return receipt, err
	}
	if plan := s.Repair(action, now()); plan.Change == nil {
		return receipt, cmp.Or(a.checkNames(r), fmt.Errorf("%s %q: %w: %s", action, r.Key, ErrNothingToDo, refusal(s, plan)))
	}
	err = submit([]*entity.Snapshot{s})
	return receipt, err
}

// checkNames is for a request that came to nothing. One that finds something may
// well name a state or a topic that the machine no longer has.
func (a *Admin) checkNames(r Request) error {
	m := a.entities.Machine
	if r.Where.State != "" && !m.Table.HasState(r.Where.State) {
		return fmt.Errorf("%w: machine %q has no state %.80q; it has %q", ErrInvalid, m.Name, r.Where.State, m.Table.States())
	}
	if err := a.checkSource(r.Source); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// refusal says why a plan does nothing for the source in focus.
func refusal(s *entity.Snapshot, plan entity.Plan) string {
	switch {
	case s.Name == "":
		return plan.Text
	case s.Numbering == entity.NewNumbering() && s.Parked == 0:
		return fmt.Sprintf("the entity has no source %q", s.Name)
	}
	return fmt.Sprintf("in source %q, %s", s.Name, plan.Text)
}

// submit records a request for each source in focus, and adds them to the receipt.
func (a *Admin) submit(ctx context.Context, snapshots []*entity.Snapshot, reason string, receipt *Receipt) error {
	ids, pending, err := a.entities.Request(ctx, receipt.Action, reason, snapshots, now(), receipt.DryRun)
	if err != nil {
		return err
	}
	receipt.Requested += int64(len(snapshots))
	receipt.AlreadyPending += pending
	receipt.ids = append(receipt.ids, ids...)
	for _, s := range snapshots {
		if a.sourced && s.Key != receipt.lastKey {
			receipt.Entities, receipt.lastKey = receipt.Entities+1, s.Key
		}
	}
	for _, s := range snapshots[:min(len(snapshots), sampleSize-len(receipt.Sample))] {
		receipt.Sample = append(receipt.Sample, Effect{keyed(s.Key), s.Repair(receipt.Action, now()).Text, sourced(s.Name)})
	}
	return nil
}

// Results is what came of a receipt's requests.
type Results struct {
	// Done counts those carried out, and Lapsed those that had nothing left to
	// do by then. Pending is 0 unless waiting was cut short.
	Done    int64 `json:"done"`
	Lapsed  int64 `json:"lapsed"`
	Pending int64 `json:"pending"`
	// Sample has the first 20 results.
	Sample []Effect `json:"sample"`
}

// Await waits until a consumer has carried out every request of a receipt. The
// freed events drain after that. If ctx ends first, it returns the results so
// far with the error, and the requests stand.
func (a *Admin) Await(ctx context.Context, receipt Receipt) (Results, error) {
	results := Results{Pending: int64(len(receipt.ids)), Sample: []Effect{}}
	for page := range slices.Chunk(receipt.ids, pageSize) {
		open := make(map[int64]bool, len(page))
		for _, id := range page {
			open[id] = true
		}
		for {
			if err := a.tally(ctx, open, &results); err != nil {
				return results, err
			}
			if len(open) == 0 {
				break
			}
			select {
			case <-ctx.Done():
				return results, ctx.Err()
			case <-time.After(awaitEvery):
			}
		}
	}
	return results, nil
}

// tally moves the requests that are done from open to results.
func (a *Admin) tally(ctx context.Context, open map[int64]bool, results *Results) error {
	done, err := a.entities.Done(ctx, slices.Sorted(maps.Keys(open)))
	for _, p := range done {
		delete(open, p.ID)
		if results.Pending--; strings.HasPrefix(p.Result, store.Nothing) {
			results.Lapsed++
		} else {
			results.Done++
		}
		if len(results.Sample) < sampleSize {
			results.Sample = append(results.Sample, Effect{keyed(p.Key), p.Result, sourced(p.Source)})
		}
	}
	return err
}
