package store

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
)

const (
	// One transaction is for at most pruneKeys entities with a few blocks each, for
	// one entity with many, or for about pruneRows violations.
	pruneKeys             = 500
	fewBlocks, manyBlocks = 8, 500
	pruneRows             = 5000
)

// Pruning is one run over a machine's history and violations.
type Pruning struct {
	Entities
	Before entity.Micros
	// DryRun only counts.
	DryRun bool

	// Steps and Violations count what has been trimmed so far.
	Steps, Violations int64
}

var (
	askOldSteps = newQuestion("source:bytea before after n", selectBlocks+"AND oldest > 0 AND oldest < @before AND version > @after"+blockOrder+" LIMIT @n", scanBlock)

	countViolations = NewStatement(RefParams+"before", "SELECT count(*) FROM inorder_violations WHERE"+ofEntity+"AND at < @before")
	dropViolations  = NewStatement(RefParams+"before", "DELETE FROM inorder_violations AS t {USING}"+ofTarget+"AND t.at < @before")
)

// Prune trims in short transactions.
func (p *Pruning) Prune(ctx context.Context) error {
	if err := p.eachPage(ctx, p.trimHistory,
		"SELECT key FROM inorder_entities"+ofMachine+"AND key > $2 ORDER BY key LIMIT $3", pruneKeys); err != nil {
		return err
	}
	if err := p.eachPage(ctx, p.trimViolations, `SELECT key FROM (SELECT key FROM inorder_violations WHERE machine = $1 AND key > $2 AND at < $3
		ORDER BY key LIMIT $4) AS old GROUP BY key ORDER BY key LIMIT $5`, p.Before, pruneRows, pruneKeys); err != nil || p.DryRun {
		return err
	}
	_, err := p.Exec(ctx, "DELETE FROM inorder_truncations WHERE machine = $1 AND at < $2", p.Machine.Name, p.Before)
	return err
}

// eachPage hands fn the keys that sql selects after the one in $2, in order.
func (p *Pruning) eachPage(ctx context.Context, fn func(context.Context, []string) error, sql string, args ...any) error {
	for after := ""; ; {
		keys, err := collect(ctx, p.Entities, sql, func(r Row) (string, error) { return scanKey(r) }, append([]any{[]byte(after)}, args...)...)
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := fn(ctx, keys); err != nil {
			return err
		}
		after = keys[len(keys)-1]
	}
}

// trimHistory takes a source of each entity at a time, since each is a change of its own.
func (p *Pruning) trimHistory(ctx context.Context, keys []string) error {
	var rounds [][]Target
	count := map[string]int{}
	if err := p.eachPosition(ctx, "AND key >= $2 AND key <= $3 ", func(s Standing) error {
		if count[s.Key] == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[count[s.Key]] = append(rounds[count[s.Key]], Target{Key: s.Key, Source: s.Source})
		count[s.Key]++
		return nil
	}, []byte(keys[0]), []byte(keys[len(keys)-1])); err != nil {
		return err
	}
	for _, targets := range rounds {
		if err := p.trimSources(ctx, targets); err != nil {
			return err
		}
	}
	return nil
}

// trimSources locks only the entities that have something to trim.
func (p *Pruning) trimSources(ctx context.Context, targets []Target) error {
	snapshots, changes, steps, err := p.plan(ctx, p, readRow, targets, 0, fewBlocks)
	if err != nil || len(changes) == 0 {
		return err
	}
	if p.DryRun {
		p.Steps += steps
	} else {
		targets = targets[:0:0]
		for _, c := range changes {
			targets = append(targets, Target{Key: c.Key, Source: c.Amendment.Source})
		}
		snapshots, err = p.trim(ctx, targets, 0, fewBlocks)
	}
	for _, s := range snapshots {
		for n := fewBlocks; err == nil && len(s.Blocks) == n; n = manyBlocks {
			var next []*entity.Snapshot
			if next, err = p.trim(ctx, []Target{{Key: s.Key, Source: s.Name}}, s.Blocks[n-1].Version, manyBlocks); err == nil {
				s = next[0]
			}
		}
	}
	return err
}

// trim does the sources' first n old blocks after a version. With the first of
// all it also does their latest steps.
func (p *Pruning) trim(ctx context.Context, targets []Target, after int64, n int) (snapshots []*entity.Snapshot, err error) {
	var steps int64
	if p.DryRun {
		snapshots, _, steps, err = p.plan(ctx, p, readRow, targets, after, n)
	} else {
		err = p.InTx(ctx, func(c Conn) (err error) {
			var changes amendments
			if snapshots, changes, steps, err = p.plan(ctx, c, lockRow, targets, after, n); err != nil {
				return err
			}
			return c.Run(ctx, Optimistic(changes)...)
		})
	}
	if err == nil {
		p.Steps += steps
	}
	return snapshots, err
}

func (p *Pruning) plan(ctx context.Context, c Conn, read *Statement, targets []Target, after int64, n int,
) (snapshots []*entity.Snapshot, changes amendments, steps int64, err error) {
	snapshots = p.snapshots(keysOf(targets))
	if err := c.Run(ctx, rowsOf(read, snapshots)); err != nil {
		return nil, nil, 0, err
	}
	var qs questions
	for i, s := range snapshots {
		if s.Focus(entity.LineID{Source: targets[i].Source}); s.Source.Unread || s.MayHaveBlocks() {
			qs.askOfSource(askOldSteps, s, s.Source).Int(p.Before, after, int64(n))
		}
		qs.askSources(s)
	}
	if err := qs.answer(ctx, c); err != nil {
		return nil, nil, 0, err
	}
	for _, s := range snapshots {
		change, count := s.Prune(p.Before, after == 0)
		changes.add(s, change)
		steps += count
	}
	return snapshots, changes, steps, nil
}

func (p *Pruning) trimViolations(ctx context.Context, keys []string) error {
	counts, drop := countViolations.Set(len(keys)), dropViolations.Set(len(keys))
	for _, key := range keys {
		if counts.Text(key, p.Machine.Name).Int(p.Before); !p.DryRun {
			drop.Text(key, p.Machine.Name).Int(p.Before)
		}
	}
	var removed int64
	counts.Each = func(r Row) error {
		var n int64
		err := r.Scan(&n)
		removed += n
		return err
	}
	if err := p.Run(ctx, counts, drop); err != nil {
		return err
	}
	p.Violations += removed
	return nil
}
