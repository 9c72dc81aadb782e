package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/rebuild"
	"github.com/inorder/inorder/internal/store"
)

// ErrIncomplete reports a rebuild that was refused, with nothing changed, because it would
// not bring back all that it removes. The message says why.
var ErrIncomplete = rebuild.ErrIncomplete

// ErrCancelled reports a rebuild that [Admin.CancelRebuild] has ended.
var ErrCancelled = errors.New("the rebuild was cancelled")

// RebuildOptions says how to request a rebuild.
type RebuildOptions struct {
	// Source has the settings of the machine's consumers. It is only asked what its logs still have.
	Source stream.Source
	// Reason is why, in the operator's words. It is recorded.
	Reason string
	// DryRun reports what would be done, and records nothing.
	DryRun bool
}

// RebuildPlan is what a rebuild does.
type RebuildPlan struct {
	Machine string `json:"machine"`
	DryRun  bool   `json:"dry_run"`
	// UnderWay says that one was requested before and is not done, so that nothing was added.
	UnderWay bool `json:"under_way"`
	// Entities are removed, and Records counts the offsets that are then read again.
	Entities int64 `json:"entities"`
	Records  int64 `json:"records"`
	// Hook says that the consumers have an OnRebuild hook.
	Hook bool `json:"hook"`
	// SkippedGaps were given up on, and will be waited for again.
	SkippedGaps int64 `json:"skipped_gaps"`

	id int64
}

// Rebuild asks the running consumers to remove the machine's entities, and to run its
// handlers again over its topics. They need nothing more from the caller.
func (a *Admin) Rebuild(ctx context.Context, opts RebuildOptions) (RebuildPlan, error) {
	plan := RebuildPlan{Machine: a.entities.Machine.Name, DryRun: opts.DryRun}
	if opts.Source == nil {
		return plan, fmt.Errorf("%w: a rebuild needs a Source", ErrInvalid)
	}
	era, err := a.liveEra(ctx)
	if err != nil {
		return plan, err
	}
	plan.Hook = era.Clears
	switch pending, err := a.entities.PendingChore(ctx, store.Rebuild, ""); {
	case err != nil:
		return plan, err
	case pending != nil:
		plan.UnderWay, plan.id = true, pending.ID
		return plan, nil
	}
	switch group, err := a.entities.Group(ctx); {
	case err != nil:
		return plan, err
	case group == "":
		return plan, fmt.Errorf("machine %q: %w: no group has consumed it into this store", plan.Machine, ErrNothingToDo)
	case group != opts.Source.Group():
		return plan, fmt.Errorf("machine %q: %w: group %q consumes it, not %q", plan.Machine, consumer.ErrBound, group, opts.Source.Group())
	}
	stretches, err := rebuild.Plan(ctx, a.entities, &era, opts.Source, a.topics)
	if err != nil {
		return plan, fmt.Errorf("machine %q: %w", plan.Machine, err)
	}
	held, err := a.entities.Holdings(ctx, "")
	if plan.Records, plan.Entities, plan.SkippedGaps = rebuild.Size(stretches), held.Entities, held.Skips; err != nil || opts.DryRun {
		return plan, err
	}
	ids, _, err := a.entities.RequestChore(ctx, store.Rebuild, "", opts.Reason, now(), false)
	if err == nil {
		plan.id = ids[0]
	}
	return plan, err
}

// liveEra returns the machine's, unless it was dropped.
func (a *Admin) liveEra(ctx context.Context) (store.Era, error) {
	era, err := store.ReadEra(ctx, a.entities, a.entities.Machine.Name)
	if err == nil && era.Stage.Gone() {
		err = fmt.Errorf("machine %q: %w", a.entities.Machine.Name, store.ErrDropped)
	}
	return era, err
}

// RebuildProgress is how far a rebuild has come.
type RebuildProgress struct {
	// Stage is "requested"; "finishing" what was written until then; "clearing" the entities
	// and the service's tables; or "replaying".
	Stage string `json:"stage"`
	// Left counts the offsets that the stages finishing and replaying have yet to read, of Total.
	Left  int64 `json:"left"`
	Total int64 `json:"total"`
	// Trouble is why its latest step failed. It is tried again.
	Trouble string `json:"trouble,omitempty"`
}

// String is a few words for an operator.
func (p RebuildProgress) String() string {
	text := p.Stage
	switch store.EraStage(p.Stage) {
	case store.Finishing:
		text = fmt.Sprintf("finishing what was written before it: %d left", p.Left)
	case store.Replaying:
		text = fmt.Sprintf("replaying: %d of %d (%d%%)", p.Total-p.Left, p.Total, 100*(p.Total-p.Left)/max(1, p.Total))
	}
	return strings.TrimSuffix(text+"; "+p.Trouble, "; ")
}

// Rebuilding returns the progress of the rebuild that is under way, or nil.
func (a *Admin) Rebuilding(ctx context.Context) (*RebuildProgress, error) {
	pending, err := a.entities.PendingChore(ctx, store.Rebuild, "")
	if pending == nil {
		return nil, err
	}
	era, err := a.liveEra(ctx)
	if err != nil {
		return nil, err
	}
	p, round := &RebuildProgress{Stage: string(era.Stage), Trouble: pending.Result}, era.Round
	switch era.Stage {
	case store.Live, store.Stopping:
		p.Stage = "requested"
		return p, nil
	case store.Clearing:
		return p, nil
	case store.Finishing:
		round++
	}
	stretches, err := a.entities.ReadStretches(ctx, round)
	if err != nil {
		return nil, err
	}
	group, err := a.entities.Group(ctx)
	if err != nil {
		return nil, err
	}
	read, err := store.ReadProgress(ctx, a.entities, group, a.entities.Machine.Name)
	p.Left, p.Total = rebuild.Left(stretches, read), rebuild.Size(stretches)
	return p, err
}

// AwaitRebuild waits until a requested rebuild has read all that was written before it
// began, and gives report, which may be nil, its progress now and then. If ctx ends first the
// rebuild goes on. It returns [ErrIncomplete] if the consumers have refused it after all,
// and [ErrCancelled].
func (a *Admin) AwaitRebuild(ctx context.Context, plan RebuildPlan, report func(RebuildProgress)) error {
	if plan.id == 0 {
		return fmt.Errorf("%w: no rebuild was requested", ErrInvalid)
	}
	for {
		p, err := a.Rebuilding(ctx)
		if err != nil {
			return err
		} else if p != nil && report != nil {
			report(*p)
		}
		if _, err := a.liveEra(ctx); err != nil {
			return err
		}
		switch done, err := a.entities.Done(ctx, []int64{plan.id}); {
		case err != nil:
			return err
		case len(done) > 0:
			return refusalOf(plan.Machine, done[0].Result)
		case !delay.For(ctx, 2*awaitEvery):
			return ctx.Err()
		}
	}
}

// refusalOf returns why a rebuild that ended with a result did nothing, or nil.
func refusalOf(machine, result string) error {
	for _, reason := range []error{ErrIncomplete, ErrCancelled} {
		if cause, refused := strings.CutPrefix(result, store.Nothing+reason.Error()); refused {
			return fmt.Errorf("machine %q: %w%s", machine, reason, cause)
		}
	}
	return nil
}

// CancelRebuild withdraws one that has not begun to remove entities. After that, only finishing brings them back.
func (a *Admin) CancelRebuild(ctx context.Context) error {
	for name := a.entities.Machine.Name; ; {
		era, err := a.liveEra(ctx)
		if err != nil {
			return err
		}
		switch pending, err := a.entities.PendingChore(ctx, store.Rebuild, ""); {
		case err != nil:
			return err
		case pending == nil:
			return fmt.Errorf("machine %q: %w: no rebuild is under way", name, ErrNothingToDo)
		case era.Stage == store.Clearing || era.Stage == store.Replaying:
			return fmt.Errorf("machine %q: its entities are removed already, so the rebuild has to finish", name)
		default:
			err := store.Rebuilding{Entities: a.entities, Era: &era}.End(ctx, pending.ID, store.Nothing+ErrCancelled.Error(), now())
			if !errors.Is(err, store.ErrOutdated) {
				return err
			}
		}
	}
}
