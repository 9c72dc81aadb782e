package admin

import (
	"context"
	"math"

	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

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
	countHistory  = store.NewStatement(pruneParams+" i", "SELECT @i, count(*) FROM inorder_history AS t"+theirs+prunable)
	deleteHistory = store.NewStatement(pruneParams+" low high",
		"DELETE FROM inorder_history AS t {USING}"+theirs+prunable+" AND t.probe BETWEEN @low AND @high")
	keepRequests = store.NewStatement(store.RefParams+"version",
		"UPDATE inorder_repairs AS t SET version = @version + 1 {FROM}"+theirs+"AND t.done_at = 0 AND t.version = @version")
)

// cut is what goes of one entity's history, and the floor that stands for it.
type cut struct {
	floor, upto, kept, rows int64
}

// trimHistory raises the entities' floors and removes the rows that they stand for.
func (p *pruner) trimHistory(ctx context.Context, refs []store.Ref) (err error) {
	var cuts []cut
	rows := make([]store.Entity, len(refs))
	if p.DryRun {
		cuts, err = p.measure(ctx, p.db, store.ReadEntities(refs, rows), refs, rows)
	} else {
		err = p.db.InTx(ctx, func(c store.Conn) (err error) {
			if cuts, err = p.measure(ctx, c, store.LockEntities(refs, rows), refs, rows); err != nil {
				return err
			}
			return c.Run(ctx, p.writes(refs, rows, cuts)...)
		})
	}
	for i := 0; i < len(cuts) && err == nil; i++ {
		if cuts[i].rows > pruneRows && !p.DryRun {
			err = p.trimLong(ctx, refs[i], cuts[i])
		}
		if err == nil {
			p.Pruned.History += cuts[i].rows
		}
	}
	return err
}

// trimLong removes a long history a slice at a time. It needs no lock, since the
// floor has been raised.
func (p *pruner) trimLong(ctx context.Context, ref store.Ref, c cut) error {
	for from := int64(math.MinInt64); ; {
		to := int64(math.MaxInt64)
		err := p.query(ctx, "SELECT probe FROM inorder_history WHERE machine = $1 AND key = $2 AND probe >= $3 ORDER BY probe LIMIT 1 OFFSET $4",
			func(r store.Row) error { return r.Scan(&to) }, []byte(ref.Key), from, pruneRows)
		if err == nil {
			err = p.db.Run(ctx, deleteHistory.Set(1).Ref(ref).Int(p.cutoff, c.upto, c.kept, from, to))
		}
		if err != nil || to == math.MaxInt64 {
			return err
		}
		from = to + 1
	}
}

// measure runs read, which fills rows, and finds each entity's cut.
func (p *pruner) measure(ctx context.Context, c store.Conn, read *store.Set, refs []store.Ref, rows []store.Entity) ([]cut, error) {
	if err := c.Run(ctx, read); err != nil {
		return nil, err
	}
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
		if cut.rows <= pruneRows {
			history.Ref(refs[i]).Int(p.cutoff, cut.upto, cut.kept, math.MinInt64, math.MaxInt64)
		}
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
