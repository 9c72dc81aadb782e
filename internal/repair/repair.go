// Package repair carries out operators' requests inside a running consumer.
//
// A repair only rearranges an entity's rows, under its lock, and wakes it. The
// pipeline then drains it with its handlers, by the usual rules. Raising the
// entity's version fences out whatever was decided before the repair.
package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// The actions that can be requested.
const (
	Skip  = "skip"
	Retry = "retry"
	Reset = "reset"
)

// Batch is the most repairs that one call carries out.
const Batch = 100

// Target is one machine in a store.
type Target struct {
	Store   store.Driver
	Machine string
	Rules   sequence.Rules
	Now     int64
}

type request struct {
	id, version int64
	key         []byte
	action      string
}

// CarryOut does the oldest pending requests, and returns how many.
func (t Target) CarryOut(ctx context.Context) (int, error) {
	var requests []request
	err := t.Store.Query(ctx, `SELECT id, key, action, version FROM inorder_repairs
		WHERE machine = $1 AND done_at = 0 ORDER BY id LIMIT $2`, []any{t.Machine, Batch}, func(r store.Row) error {
		var q request
		err := r.Scan(&q.id, &q.key, &q.action, &q.version)
		requests = append(requests, q)
		return err
	})
	if err != nil {
		return 0, err
	}
	return t.each(ctx, requests, func(e *entity, q request) error {
		n, err := e.conn.Exec(ctx, "UPDATE inorder_repairs SET done_at = $2 WHERE id = $1 AND done_at = 0", q.id, t.Now)
		if n == 0 {
			return err // another consumer has done it
		}
		result, err := e.do(ctx, q)
		if err == nil {
			_, err = e.conn.Exec(ctx, "UPDATE inorder_repairs SET result = $2 WHERE id = $1", q.id, result)
		}
		return err
	})
}

const overdue = "SELECT key FROM inorder_waits WHERE machine = $1 AND overdue_at > 0 AND overdue_at <= $2 ORDER BY overdue_at LIMIT $3"

// AnyOverdue reports whether a gap has timed out.
func (t Target) AnyOverdue(ctx context.Context) (bool, error) {
	return store.QueryRow(ctx, t.Store, overdue, []any{t.Machine, t.Now, 1}, new([]byte))
}

// SkipOverdue skips gaps that had timed out by the horizon, and returns how many.
func (t Target) SkipOverdue(ctx context.Context, horizon int64) (int, error) {
	var gaps []request
	err := t.Store.Query(ctx, overdue, []any{t.Machine, horizon, Batch}, func(r store.Row) error {
		gaps = append(gaps, request{})
		return r.Scan(&gaps[len(gaps)-1].key)
	})
	if err != nil {
		return 0, err
	}
	return t.each(ctx, gaps, func(e *entity, _ request) error {
		if w := e.detail.Wait; w.Kind != store.WaitOverdue || w.OverdueAt > horizon {
			return nil
		}
		result, err := e.skip(ctx)
		if err != nil {
			return err
		}
		return e.exec(ctx, `INSERT INTO inorder_repairs (key, machine, action, reason, result, version, requested_at, done_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $7)`, Skip, "on_gap_timeout: skip", result, e.row.Version, t.Now)
	})
}

// each calls fn for every request with its entity locked. Each has a transaction
// of its own, so that locks stay short and one that fails holds up no other.
func (t Target) each(ctx context.Context, requests []request, fn func(*entity, request) error) (done int, err error) {
	var failed [][]byte // a key's later requests must not overtake
	for _, q := range requests {
		if slices.ContainsFunc(failed, func(key []byte) bool { return string(key) == string(q.key) }) {
			continue
		}
		if failure := t.Store.InTx(ctx, func(c store.Conn) error {
			e := &entity{Target: t, conn: c, ref: store.Ref{Machine: t.Machine, Key: string(q.key)}}
			if err := e.lock(ctx); err != nil {
				return err
			}
			return fn(e, q)
		}); failure != nil {
			failed, err = append(failed, q.key), fmt.Errorf("repair %q: %w", q.key, failure)
		} else {
			done++
		}
	}
	return done, err
}
