package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

// Nothing opens the result of a request that changed nothing.
const Nothing = "nothing: "

// RepairBatch is the most repairs that one call carries out.
const RepairBatch = 250

const repairParams = sourceParams + "action:text reason:text result:text version requested_at done_at"

var (
	findRequest = NewStatement(sourceParams+"action:text",
		"SELECT id FROM inorder_repairs WHERE"+ofEntity+ofSource+"AND action = @action AND pending = 1")
	insertRequest = NewInsert("inorder_repairs", repairParams+" pending",
		"ON CONFLICT (key, machine, source, action, pending) DO UPDATE SET version = excluded.version RETURNING id")
	insertDone    = NewInsert("inorder_repairs", repairParams, "")
	readPending   = NewStatement("id i", "SELECT @i, version FROM inorder_repairs WHERE id = @id AND done_at = 0")
	finishRequest = NewStatement("id now result:text", "UPDATE inorder_repairs AS t SET done_at = @now, pending = NULL, result = @result "+
		"{FROM} WHERE t.id = /*pg: ANY (ARRAY[ */ @id /*pg: ]) */")
)

// Request asks running consumers for a repair of each source in focus, as it was inspected.
// It returns the requests' ids, and how many were pending already. A dry run only counts.
func (es Entities) Request(ctx context.Context, action, reason string, snapshots []*entity.Snapshot, now entity.Micros, dryRun bool,
) (ids []int64, pending int64, err error) {
	find, insert := findRequest.Set(len(snapshots)), insertRequest.Set(len(snapshots))
	for _, s := range snapshots {
		if find.Ref(refOf(s)).Text(s.Name, action); !dryRun {
			insert.Ref(refOf(s)).Text(s.Name, action, Printable(reason), "").Int(s.Version, now, 0, 1)
		}
	}
	find.Each = func(Row) error { pending++; return nil }
	insert.Each = func(r Row) error {
		ids = append(ids, 0)
		return r.Scan(&ids[len(ids)-1])
	}
	err = es.Run(ctx, find, insert)
	return ids, pending, err
}

// RecordDone records a repair of the whole machine that is already done.
func (es Entities) RecordDone(ctx context.Context, action, reason, result string, now entity.Micros) error {
	return es.Run(ctx, es.done(action, reason, result, now))
}

func (es Entities) done(action, reason, result string, now entity.Micros) *Set {
	return insertDone.Set(1).Text("", es.Machine.Name, "", action, Printable(reason), result).Int(0, now, now)
}

type request struct {
	Target
	id     int64
	action string
}

// CarryOut does the oldest pending requests, and returns how many. It reads the clock
// under their locks, since a reset must be later than all that was consumed before it.
func (es Entities) CarryOut(ctx context.Context, clock func() entity.Micros) (int, error) {
	requests, err := es.requests(ctx, "SELECT key, source, id, action FROM inorder_repairs WHERE machine = $1 AND done_at = 0 AND "+
		"action NOT IN "+choreActions+" ORDER BY id LIMIT $2", RepairBatch)
	if err != nil {
		return 0, err
	}
	return es.repair(ctx, requests, func(c Conn, requests []request, snapshots []*entity.Snapshot) error {
		var changes amendments
		now := clock()
		pending, results := readPending.Set(len(requests)), finishRequest.Set(len(requests))
		for i, q := range requests {
			pending.Int(q.id, int64(i))
		}
		pending.Each = func(r Row) error { // another consumer has done the rest
			var i, version int64
			if err := r.Scan(&i, &version); err != nil {
				return err
			}
			plan := snapshots[i].Requested(requests[i].action, version, now)
			if changes.add(snapshots[i], plan.Change); plan.Change == nil {
				plan.Text = Nothing + plan.Text
			}
			results.Int(requests[i].id, now).Text(plan.Text)
			return nil
		}
		if err := c.Run(ctx, pending); err != nil {
			return err
		}
		return c.Run(ctx, append(Optimistic(changes), results)...)
	})
}

// A deferred event is not given up on while its entity has stored events that may yet free it.
// Nor is a gap while its source has a line that is held, which a repair would take for its target.
const selectOverdue = `SELECT key, source, 0, 'skip' FROM inorder_waits AS w WHERE machine = $1 AND overdue_at > 0 AND overdue_at <= $2
	AND (SELECT 1 FROM inorder_waits AS o WHERE o.key = w.key AND o.machine = w.machine AND o.alike > ''
		AND o.alike IN ('holds', CASE w.kind WHEN 'gap_timeout' THEN 'holds' ELSE 'queued' END)
		AND (w.kind <> 'gap_timeout' OR o.source = w.source) LIMIT 1) IS NULL
	ORDER BY overdue_at LIMIT $3`

// AnyOverdue reports whether a gap is overdue.
func (es Entities) AnyOverdue(ctx context.Context, now entity.Micros) (bool, error) {
	gaps, err := es.requests(ctx, selectOverdue, now, 1)
	return len(gaps) > 0, err
}

// SkipOverdue skips gaps that were overdue by the horizon, and returns how many.
func (es Entities) SkipOverdue(ctx context.Context, horizon, now entity.Micros) (int, error) {
	gaps, err := es.requests(ctx, selectOverdue, horizon, RepairBatch)
	if err != nil {
		return 0, err
	}
	return es.repair(ctx, gaps, func(c Conn, locked []request, snapshots []*entity.Snapshot) error {
		// Another of an entity's lines may have changed before it was locked.
		var still []request
		if err := c.Query(ctx, selectOverdue, []any{es.Machine.Name, horizon, RepairBatch}, scanning(scanRequest, Into(&still))); err != nil {
			return err
		}
		var changes amendments
		done := insertDone.Set(len(snapshots))
		for i, s := range snapshots {
			if plan := s.SkipOverdue(horizon, now); plan.Change != nil && slices.Contains(still, locked[i]) {
				changes.add(s, plan.Change)
				done.Ref(refOf(s)).Text(s.Name, entity.Skip, "on_gap_timeout: skip", plan.Text).Int(s.Version, now, now)
			}
		}
		return c.Run(ctx, append(Optimistic(changes), done)...)
	})
}

func scanRequest(r Row) (q request, err error) {
	var source []byte
	q.Key, err = scanKey(r, &source, &q.id, &q.action)
	q.Source = string(source)
	return q, err
}

// requests returns the first of each key, in key order. A key's later ones must see
// what that did, so they wait for another call.
func (es Entities) requests(ctx context.Context, sql string, args ...any) (requests []request, err error) {
	requests, err = collect(ctx, es, sql, scanRequest, args...)
	slices.SortStableFunc(requests, func(a, b request) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(requests, func(a, b request) bool { return a.Key == b.Key }), err
}

// repair calls fn in one transaction with the requests' entities locked. If that
// fails, it tries each half alone, so that one failure holds up no other request.
func (es Entities) repair(ctx context.Context, requests []request, fn func(Conn, []request, []*entity.Snapshot) error) (done int, err error) {
	if len(requests) == 0 {
		return 0, nil
	}
	err = es.InTx(ctx, func(c Conn) error {
		ours, snapshots, err := es.lockFree(ctx, c, requests)
		if done = len(ours); err != nil {
			return err
		}
		return fn(c, ours, snapshots)
	})
	switch {
	case err == nil:
		return done, nil
	case len(requests) == 1 || ctx.Err() != nil || errors.Is(err, ErrLost):
		return 0, fmt.Errorf("repair %q: %w", requests[0].Key, err)
	}
	done, err = es.repair(ctx, requests[:len(requests)/2], fn)
	more, later := es.repair(ctx, requests[len(requests)/2:], fn)
	if err == nil {
		err = later
	}
	return done + more, err
}

// lockFree locks and reads the requests' entities. It leaves out the requests whose
// rows someone else has locked, rather than wait while it holds the others.
func (es Entities) lockFree(ctx context.Context, c Conn, requests []request) (ours []request, snapshots []*entity.Snapshot, err error) {
	keys := make([]string, len(requests))
	for i, q := range requests {
		keys[i] = q.Key
	}
	locked, stored := es.snapshots(keys), es.snapshots(keys)
	if err := c.Run(ctx, rowsOf(tryLockRow, locked), rowsOf(readRow, stored)); err != nil {
		return nil, nil, err
	}
	var targets []Target
	for i, s := range locked {
		if s.Row.Revision == stored[i].Row.Revision {
			ours, snapshots, targets = append(ours, requests[i]), append(snapshots, s), append(targets, requests[i].Target)
		}
	}
	return ours, snapshots, readForRepair(ctx, c, snapshots, targets, func(i int) bool { return entity.NeedsPast(ours[i].action) })
}
