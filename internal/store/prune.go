package store

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

const (
	// One transaction is for at most pruneKeys entities with a few blocks each, or
	// for one entity with many.
	pruneKeys             = 500
	fewBlocks, manyBlocks = 8, 500
)

// Pruning is one run over a machine's history and violations.
type Pruning struct {
	Entities
	Before entity.Micros
	// DryRun only counts.
	DryRun bool
	// WithRejected and WithMalformed have those records go too.
	WithRejected, WithMalformed bool

	// These count what has been trimmed so far.
	Steps, Violations, Rejections, BadRecords int64
}

var (
	askOldSteps = newQuestion("source:bytea before after n", selectBlocks+"AND oldest > 0 AND oldest < @before AND version > @after"+blockOrder+" LIMIT @n", scanBlock)
)

// Prune trims in short transactions.
func (p *Pruning) Prune(ctx context.Context) error {
	if err := p.eachPage(ctx); err != nil {
		return err
	}
	// The steps of those rejections are pruned by now, so no retry can be after them.
	err := p.trimTable(ctx, "inorder_violations", &p.Violations)
	if p.WithRejected && err == nil {
		err = p.trimTable(ctx, "inorder_rejected", &p.Rejections)
	}
	if p.WithMalformed && err == nil {
		err = p.trimTable(ctx, "inorder_malformed", &p.BadRecords)
	}
	if err != nil || p.DryRun {
		return err
	}
	_, err = p.Exec(ctx, "DELETE FROM inorder_truncations WHERE machine = $1 AND at < $2", p.Machine.Name, p.Before)
	return err
}

// eachPage trims the history of one page of entities after another.
func (p *Pruning) eachPage(ctx context.Context) (err error) {
	for s := (sweep{tables: entityTables[:1], rows: pruneKeys}); len(s.tables) > 0 && err == nil; {
		err = s.step(ctx, p.Entities, func(_, rows string, args []any) error { return p.trimHistory(ctx, rows, args) })
	}
	return err
}

// trimHistory takes a source of each entity at a time, since each is a change of its own.
func (p *Pruning) trimHistory(ctx context.Context, rows string, args []any) error {
	var snapshots []*entity.Snapshot
	var qs questions
	if err := p.Query(ctx, "SELECT key, sources"+rows, args, func(r Row) (err error) {
		var sources []byte
		s := &entity.Snapshot{Machine: p.Machine}
		s.Key, err = scanKey(r, &sources)
		s.SetRow(&entity.Row{Sources: entity.Sources(sources)})
		for name := range s.Row.Sources.All() {
			s.OpenSource(name)
		}
		if snapshots = append(snapshots, s); s.Row.Sources.Full() {
			qs.ask(askEverySource, s)
		}
		return err
	}); err != nil {
		return err
	}
	if err := qs.answer(ctx, p); err != nil {
		return err
	}
	slices.SortFunc(snapshots, func(a, b *entity.Snapshot) int { return strings.Compare(a.Key, b.Key) }) // as rows are locked
	var rounds [][]Target
	for _, s := range snapshots {
		for i, src := range s.Sources {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[i] = append(rounds[i], Target{Key: s.Key, Source: src.Name})
		}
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

// trimTable removes a table's old rows, and adds them to a count.
func (p *Pruning) trimTable(ctx context.Context, table string, count *int64) error {
	for s := (sweep{tables: []string{table}}); len(s.tables) > 0; {
		if err := s.step(ctx, p.Entities, func(_, rows string, args []any) (err error) {
			var n int64
			if rows, args = rows+"AND at < $"+strconv.Itoa(len(args)+1), append(args, p.Before); p.DryRun {
				_, err = QueryRow(ctx, p, "SELECT count(*)"+rows, args, &n)
			} else {
				n, err = p.Exec(ctx, "DELETE"+rows, args...)
			}
			*count += n
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
