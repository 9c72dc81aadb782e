package admin

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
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
	pruneRows = 20000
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
	result := fmt.Sprintf("removed %s and %s from before %s", count(p.Pruned.History, "history row", "history rows"),
		count(p.Violations, "violation", "violations"), p.Before.Format(time.RFC3339))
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

const (
	mine   = " key = @key AND machine = @machine "
	theirs = " WHERE t.key = @key AND t.machine = @machine "
	// A row goes once the floor stands for it. A direct transition must outlive
	// the events before it, to keep a retry from rewinding past it.
	prunable    = "AND t.at < @cutoff AND t.seq <= @upto AND (t.seq >= 0 OR t.version < @kept)"
	pruneParams = store.RefParams + "cutoff upto kept"
)

var (
	// The floor is the highest number below all that must stay: that of a young
	// row, of a parked event, or @keep.
	findFloor = store.NewStatement(store.RefParams+"i epoch cutoff keep", `SELECT @i, f.seq,
			(SELECT coalesce(min(version), 9223372036854775807) FROM inorder_history WHERE`+mine+`AND epoch = @epoch AND seq > f.seq)
		FROM (SELECT coalesce(max(seq), -1) AS seq FROM inorder_history WHERE`+mine+`AND epoch = @epoch AND seq < (SELECT min(seq) FROM (
			SELECT seq FROM inorder_history WHERE`+mine+`AND epoch = @epoch AND seq >= 0 AND at >= @cutoff
			UNION ALL SELECT seq FROM inorder_parked WHERE`+mine+`UNION ALL SELECT @keep) AS staying)) AS f`)
	countHistory    = store.NewStatement(pruneParams+" i", "SELECT @i, count(*) FROM inorder_history AS t"+theirs+prunable)
	deleteHistory   = store.NewStatement(pruneParams, "DELETE FROM inorder_history AS t {USING}"+theirs+prunable)
	keepRequests    = store.NewStatement(store.RefParams+"version", "UPDATE inorder_repairs AS t SET version = @version + 1 {FROM}"+theirs+"AND t.done_at = 0 AND t.version = @version")
	countViolations = store.NewStatement(store.RefParams+"cutoff", "SELECT count(*) FROM inorder_violations AS t"+theirs+"AND t.at < @cutoff")
	dropViolations  = store.NewStatement(store.RefParams+"cutoff", "DELETE FROM inorder_violations AS t {USING}"+theirs+"AND t.at < @cutoff")
)

// cut is what goes of one entity's history, and the floor that stands for it.
type cut struct {
	floor, upto, kept, rows int64
}

func (p *pruner) trimHistory(ctx context.Context, refs []store.Ref) error {
	var removed int64
	trim := func(c store.Conn, read func([]store.Ref, []store.Entity) *store.Set) error {
		rows := make([]store.Entity, len(refs))
		if err := c.Run(ctx, read(refs, rows)); err != nil {
			return err
		}
		cuts, err := p.measure(ctx, c, refs, rows)
		for _, cut := range cuts {
			removed += cut.rows
		}
		if err != nil || p.DryRun {
			return err
		}
		return c.Run(ctx, p.writes(refs, rows, cuts)...)
	}
	var err error
	if p.DryRun {
		err = trim(p.db, store.ReadEntities)
	} else {
		err = p.db.InTx(ctx, func(c store.Conn) error { return trim(c, store.LockEntities) })
	}
	if err == nil {
		p.Pruned.History += removed
	}
	return err
}

func (p *pruner) measure(ctx context.Context, c store.Conn, refs []store.Ref, rows []store.Entity) ([]cut, error) {
	cuts, floors := make([]cut, len(refs)), findFloor.Set(len(refs))
	for i, row := range rows {
		switch p.rules.Mode {
		case sequence.Arrival:
			cuts[i] = cut{floor: p.cutoff, upto: math.MaxInt64, kept: math.MaxInt64}
		case sequence.Increasing: // more events may come at the last number
			floors.Ref(refs[i]).Int(int64(i), row.Epoch, p.cutoff, int64(row.Last))
		case sequence.Dense:
			floors.Ref(refs[i]).Int(int64(i), row.Epoch, p.cutoff, math.MaxInt64)
		}
	}
	floors.Each = func(r store.Row) error {
		var i, floor, kept int64
		err := r.Scan(&i, &floor, &kept)
		cuts[i] = cut{floor: floor, upto: max(floor, int64(rows[i].Floor)), kept: kept}
		return err
	}
	if err := c.Run(ctx, floors); err != nil {
		return nil, err
	}
	counts := countHistory.Set(len(refs))
	for i, cut := range cuts {
		counts.Ref(refs[i]).Int(p.cutoff, cut.upto, cut.kept, int64(i))
	}
	counts.Each = func(r store.Row) error {
		var i, n int64
		err := r.Scan(&i, &n)
		cuts[i].rows = n
		return err
	}
	return cuts, c.Run(ctx, counts)
}

// writes removes the rows and raises the floors. That raises the entities'
// versions, which must not make operators' pending requests lapse.
func (p *pruner) writes(refs []store.Ref, rows []store.Entity, cuts []cut) []*store.Set {
	history, requests := deleteHistory.Set(len(refs)), keepRequests.Set(len(refs))
	var changes []*store.Change
	var waiting []store.Ref
	for i, cut := range cuts {
		if cut.rows == 0 {
			continue
		}
		history.Ref(refs[i]).Int(p.cutoff, cut.upto, cut.kept)
		if row := rows[i]; cut.floor > int64(max(row.Floor, sequence.None)) {
			row.Floor = sequence.Number(cut.floor)
			changes = append(changes, store.Amend(refs[i], row, 0))
			if requests.Ref(refs[i]).Int(row.Version); row.Waiting {
				waiting = append(waiting, refs[i])
			}
		}
	}
	return append(store.Optimistic(changes), history, requests, repair.Nudge(waiting))
}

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
