package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

// PruneOptions says what [Admin.Prune] trims.
type PruneOptions struct {
	// OlderThan must be positive.
	OlderThan time.Duration
	// Reason is why, in the operator's words. It is recorded.
	Reason string
	// DryRun counts, and changes nothing.
	DryRun bool
	// Rejected and Malformed have the kept records of that age go too. They can then not be
	// retried, and a rejected event that its producer sends again may be rejected anew.
	Rejected, Malformed bool
}

// Pruned counts the rows that a prune removed, or would remove.
type Pruned struct {
	DryRun     bool      `json:"dry_run"`
	Before     time.Time `json:"before"`
	History    int64     `json:"history"`
	Violations int64     `json:"violations"`
	Rejected   int64     `json:"rejected,omitempty"`
	Malformed  int64     `json:"malformed,omitempty"`
	Machine    string    `json:"machine"`
}

// Rows names what it counts.
func (p Pruned) Rows() string {
	text := words.Count(p.History, "history row")
	if p.Rejected > 0 {
		text += ", " + words.Count(p.Rejected, "rejected event")
	}
	if p.Malformed > 0 {
		text += ", " + words.Count(p.Malformed, "malformed record")
	}
	return text + " and " + words.Count(p.Violations, "violation")
}

// Prune trims old history and violations, in short transactions, and is recorded
// as a repair. Entities, parked events and skipped ranges stay.
//
// By default it changes no outcome: each event's fingerprint stays, so a repeat is still told
// from a conflict. The steps at an increasing entity's last number stay whole.
func (a *Admin) Prune(ctx context.Context, opts PruneOptions) (Pruned, error) {
	if opts.OlderThan <= 0 {
		return Pruned{}, fmt.Errorf("%w: the age to prune at must be positive, not %v", ErrInvalid, opts.OlderThan)
	}
	if err := a.checkMode(ctx); err != nil {
		return Pruned{}, err
	}
	p := store.Pruning{Entities: a.entities, Before: time.Now().Add(-opts.OlderThan).UnixMicro(), DryRun: opts.DryRun,
		WithRejected: opts.Rejected, WithMalformed: opts.Malformed}
	err := p.Prune(ctx)
	pruned := Pruned{DryRun: opts.DryRun, Before: moment(p.Before), History: p.Steps, Violations: p.Violations,
		Rejected: p.Rejections, Malformed: p.BadRecords, Machine: a.entities.Machine.Name}
	if opts.DryRun {
		return pruned, err
	}
	return pruned, a.recordPrune(ctx, pruned, opts.Reason, err)
}

// recordPrune notes what was removed, even if the prune then failed.
func (a *Admin) recordPrune(ctx context.Context, p Pruned, reason string, failure error) error {
	result := fmt.Sprintf("removed %s from before %s", p.Rows(), p.Before.Format(time.RFC3339))
	if failure != nil {
		result += ", and was cut short"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return cmp.Or(failure, a.entities.RecordDone(ctx, "prune", reason, result, now()))
}
