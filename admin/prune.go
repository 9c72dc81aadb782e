package admin

import (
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
}

// Pruned counts the rows that a prune removed, or would remove.
type Pruned struct {
	DryRun     bool      `json:"dry_run"`
	Before     time.Time `json:"before"`
	History    int64     `json:"history"`
	Violations int64     `json:"violations"`
}

const (
	// One transaction is for at most pruneKeys entities, and ends at about
	// pruneRows old rows.
	pruneKeys = 500
	pruneRows = 5000
)

// Prune trims old history and violations, in short transactions, and is recorded
// as a repair. Entities, parked events, skipped ranges and kept rejections stay.
//
// An event whose history is gone is a duplicate if it comes again. So is another
// event under its number, which until then was a conflict. History stays if
// nothing else could tell a repeat: at an increasing entity's last number, and
// from before a reset until the new numbering has been pruned as far.
func (a *Admin) Prune(ctx context.Context, opts PruneOptions) (Pruned, error) {
	if opts.OlderThan <= 0 {
		return Pruned{}, fmt.Errorf("%w: the age to prune at must be positive, not %v", ErrInvalid, opts.OlderThan)
	}
	if err := a.checkMode(ctx); err != nil {
		return Pruned{}, err
	}
	p := pruner{Admin: a, cutoff: time.Now().Add(-opts.OlderThan).UnixMicro()}
	p.Pruned = Pruned{DryRun: opts.DryRun, Before: moment(p.cutoff)}
	err := p.eachPage(ctx, "inorder_history", p.trimHistory)
	if err == nil {
		err = p.eachPage(ctx, "inorder_violations", p.trimViolations)
	}
	if opts.DryRun {
		return p.Pruned, err
	}
	return p.Pruned, p.record(ctx, opts.Reason, err)
}

type pruner struct {
	*Admin
	Pruned
	cutoff int64
}

// record notes what was removed, even if the prune then failed.
func (p *pruner) record(ctx context.Context, reason string, failure error) error {
	result := fmt.Sprintf("removed %s and %s from before %s", words.Count(p.Pruned.History, "history row"),
		words.Count(p.Violations, "violation"), p.Before.Format(time.RFC3339))
	if failure != nil {
		result += ", and was cut short"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := p.db.Run(ctx, p.target().Record("", "prune", reason, result, 0)); failure == nil {
		return err
	}
	return failure
}

// eachPage hands fn the keys that have old rows in a table, in order.
func (p *pruner) eachPage(ctx context.Context, table string, fn func(context.Context, []store.Ref) error) error {
	sql := "SELECT key FROM (SELECT key FROM " + table + " WHERE machine = $1 AND key > $2 AND at < $3 ORDER BY key LIMIT $4) AS old " +
		"GROUP BY key ORDER BY key LIMIT $5"
	for after := ""; ; {
		keys, err := collect(ctx, p.Admin, sql, scanKey, []byte(after), p.cutoff, pruneRows, pruneKeys)
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := fn(ctx, p.target().Refs(keys)); err != nil {
			return err
		}
		after = keys[len(keys)-1]
	}
}

var (
	countViolations = store.NewStatement(store.RefParams+"cutoff", "SELECT count(*) FROM inorder_violations AS t"+theirs+"AND t.at < @cutoff")
	dropViolations  = store.NewStatement(store.RefParams+"cutoff", "DELETE FROM inorder_violations AS t {USING}"+theirs+"AND t.at < @cutoff")
)

func (p *pruner) trimViolations(ctx context.Context, refs []store.Ref) error {
	counts, drop := countViolations.Set(len(refs)), dropViolations.Set(len(refs))
	for _, ref := range refs {
		if counts.Ref(ref).Int(p.cutoff); !p.DryRun {
			drop.Ref(ref).Int(p.cutoff)
		}
	}
	var removed int64
	counts.Each = func(r store.Row) error {
		var n int64
		err := r.Scan(&n)
		removed += n
		return err
	}
	if err := p.db.Run(ctx, counts, drop); err != nil {
		return err
	}
	p.Violations += removed
	return nil
}
