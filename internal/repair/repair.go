// Package repair decides what an operator's request does to an entity, and
// carries it out inside a running consumer.
//
// A repair only rearranges an entity's rows, under its lock, and wakes it. The
// pipeline then drains it with its handlers, by the usual rules. Raising the
// entity's version fences out whatever was decided before the repair.
package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// The actions that can be requested.
const (
	Skip  = "skip"
	Retry = "retry"
	Reset = "reset"
)

// Nothing opens the result of a request that changed nothing.
const Nothing = "nothing: "

// Batch is the most repairs that one call carries out.
const Batch = 250

// Target is one machine in a store.
type Target struct {
	Store   store.Driver
	Machine string
	Rules   sequence.Rules
	Now     int64
}

type request struct {
	id          int64
	key, action string
}

var (
	tryLock     = store.NewStatement(store.RefParams+"i", "SELECT @i FROM inorder_entities WHERE"+mine+"/*pg: FOR NO KEY UPDATE SKIP LOCKED */")
	readPending = store.NewStatement("id i", "SELECT @i, version FROM inorder_repairs WHERE id = @id AND done_at = 0")
	finish      = store.NewStatement("id now result:text",
		"UPDATE inorder_repairs AS t SET done_at = @now, result = @result {FROM} "+
			"WHERE t.id = /*pg: ANY (ARRAY[ */ @id /*pg: ]) */")
	record = store.NewInsert("inorder_repairs",
		store.RefParams+"action:text reason:text result:text version requested_at done_at", "")
)

// Record returns a set that records a repair which is already done.
func (t Target) Record(key, action, reason, result string, version int64) *store.Set {
	return record.Set(1).Text(key, t.Machine, action, store.Printable(reason), result).Int(version, t.Now, t.Now)
}

// CarryOut does the oldest pending requests, and returns how many.
func (t Target) CarryOut(ctx context.Context) (int, error) {
	requests, err := t.list(ctx, `SELECT id, key, action FROM inorder_repairs
		WHERE machine = $1 AND done_at = 0 ORDER BY id LIMIT $2`, t.Machine, Batch)
	if err != nil {
		return 0, err
	}
	return t.each(ctx, requests, t.answer)
}

// answer does those of the requests that no other consumer has done.
func (t Target) answer(ctx context.Context, c store.Conn, requests []request, entities []*Entity) error {
	w, results := newWrites(t.Now), finish.Set(len(requests))
	pending := readPending.Set(len(requests))
	for i, q := range requests {
		pending.Int(q.id, int64(i))
	}
	pending.Each = func(r store.Row) error {
		var i, version int64
		if err := r.Scan(&i, &version); err != nil {
			return err
		}
		q, e := requests[i], entities[i]
		plan := e.Plan(q.action)
		// A producer's new numbering is no less new for events consumed since.
		if q.action != Reset && version != e.Row.Version {
			plan = refuse("the entity has moved on since the request")
		}
		results.Int(q.id, t.Now).Text(plan.carryOut(w))
		return nil
	}
	if err := c.Run(ctx, pending); err != nil {
		return err
	}
	return c.Run(ctx, append(w.sets(), results)...)
}

const overdue = `SELECT 0, key, 'skip' FROM inorder_waits
	WHERE machine = $1 AND overdue_at > 0 AND overdue_at <= $2 ORDER BY overdue_at LIMIT $3`

// AnyOverdue reports whether a gap has timed out.
func (t Target) AnyOverdue(ctx context.Context) (bool, error) {
	gaps, err := t.list(ctx, overdue, t.Machine, t.Now, 1)
	return len(gaps) > 0, err
}

// SkipOverdue skips gaps that had timed out by the horizon, and returns how many.
func (t Target) SkipOverdue(ctx context.Context, horizon int64) (int, error) {
	gaps, err := t.list(ctx, overdue, t.Machine, horizon, Batch)
	if err != nil {
		return 0, err
	}
	return t.each(ctx, gaps, func(ctx context.Context, c store.Conn, _ []request, entities []*Entity) error {
		w := newWrites(t.Now)
		for _, e := range entities {
			if e.Wait.Kind == store.WaitOverdue && e.Wait.OverdueAt <= horizon && e.AtGap() {
				result := e.Plan(Skip).carryOut(w)
				w.add(t.Record(e.Key, Skip, "on_gap_timeout: skip", result, e.Row.Version))
			}
		}
		return c.Run(ctx, w.sets()...)
	})
}

// list reads requests, and returns the first of each key in key order. A key's
// later ones must see what that did, so they wait for another call.
func (t Target) list(ctx context.Context, sql string, args ...any) ([]request, error) {
	var requests []request
	err := t.Store.Query(ctx, sql, args, func(r store.Row) error {
		var q request
		var key []byte
		err := r.Scan(&q.id, &key, &q.action)
		q.key = string(key)
		requests = append(requests, q)
		return err
	})
	slices.SortStableFunc(requests, func(a, b request) int { return strings.Compare(a.key, b.key) })
	return slices.CompactFunc(requests, func(a, b request) bool { return a.key == b.key }), err
}

// lock locks the requests' entities, and returns them. It leaves out the requests
// whose rows someone else has locked, rather than wait while it holds the others.
func (t Target) lock(ctx context.Context, c store.Conn, requests []request) ([]request, []*Entity, error) {
	keys, locked, set := make([]string, len(requests)), make([]bool, len(requests)), tryLock.Set(len(requests))
	for i, q := range requests {
		keys[i] = q.key
		set.Text(q.key, t.Machine).Int(int64(i))
	}
	set.Each = func(r store.Row) error {
		var i int
		err := r.Scan(&i)
		locked[i] = true
		return err
	}
	if err := c.Run(ctx, set); err != nil {
		return nil, nil, err
	}
	all, err := t.inspect(ctx, c, keys, func(i int) bool { return requests[i].action != Skip })
	var ours []request
	var entities []*Entity
	for i, e := range all {
		if locked[i] || e.Row.Revision == 0 {
			ours, entities = append(ours, requests[i]), append(entities, e)
		}
	}
	return ours, entities, err
}

// each calls fn in one transaction with the requests' entities locked. If that
// fails, it tries each half alone, so that one failure holds up no other request.
func (t Target) each(ctx context.Context, requests []request,
	fn func(context.Context, store.Conn, []request, []*Entity) error,
) (done int, err error) {
	if len(requests) == 0 {
		return 0, nil
	}
	err = t.Store.InTx(ctx, func(c store.Conn) error {
		ours, entities, err := t.lock(ctx, c, requests)
		if done = len(ours); err != nil {
			return err
		}
		return fn(ctx, c, ours, entities)
	})
	switch {
	case err == nil:
		return done, nil
	case len(requests) == 1 || ctx.Err() != nil:
		return 0, fmt.Errorf("repair %q: %w", requests[0].key, err)
	}
	done, err = t.each(ctx, requests[:len(requests)/2], fn)
	more, later := t.each(ctx, requests[len(requests)/2:], fn)
	if err == nil {
		err = later
	}
	return done + more, err
}
