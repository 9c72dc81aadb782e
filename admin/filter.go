package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Filter selects the entities for which every field that is set matches, and
// for which the repair would do something. Reason and Type describe the event
// that the repair is about: the first parked one, or a rejected one that would
// be tried again.
type Filter struct {
	// Reason is a kind of [Wait], where gap includes gap_timeout, or a reason
	// for rejection: illegal_transition, handler, exec_one, skipped, conflict
	// or stale.
	Reason string
	State  string
	Type   string
}

// reasons returns those that an action can select by.
func reasons(action string) []string {
	held := []string{string(entity.WaitRetry)}
	for _, kind := range heldKinds {
		held = append(held, string(kind))
	}
	switch action {
	case entity.Skip:
		return append(held, entity.Gap, entity.GapTimeout)
	case entity.Retry:
		return append(held, entity.ByHandler, entity.ByExecOne, entity.Skipped)
	}
	return []string{entity.Conflict, entity.Stale}
}

// candidate is an entity that has a matching wait, or matching rejections. Of the
// latest that has a step, version is that step's; of the latest that has none, after
// is the entity's version before it. Either may be -1.
type candidate struct {
	key                   string
	waits, version, after int64
}

// The parameters are the machine, the key to start after, the page's size, the
// reason and the type.
const (
	waitCandidates = `SELECT key, 1 AS waits, -1 AS version, -1 AS after FROM inorder_waits WHERE machine = $1 AND key > $2
		AND ($4 = '' OR kind = $4 OR $4 = 'gap' AND kind = 'gap_timeout') AND ($5 = '' OR head_type = $5) ORDER BY key LIMIT $3`
	rejectedCandidates = `SELECT key, 0 AS waits, max(CASE has_step WHEN 1 THEN after + 1 ELSE -1 END) AS version,
			max(CASE has_step WHEN 0 THEN after ELSE -1 END) AS after
		FROM inorder_rejected WHERE machine = $1 AND key > $2
		AND ($4 = '' OR reason = $4) AND ($5 = '' OR type = $5) GROUP BY key ORDER BY key LIMIT $3`
	eitherCandidates = `SELECT key, max(waits), max(version), max(after)
		FROM (SELECT * FROM (` + waitCandidates + `) AS w UNION ALL SELECT * FROM (` + rejectedCandidates + `) AS r) AS c
		GROUP BY key ORDER BY key LIMIT $3`
	stateCandidates = "SELECT key, 0, 0, 0 FROM inorder_entities WHERE machine = $1 AND key > $2 AND state = $4 ORDER BY key LIMIT $3"
)

func (f Filter) candidates(action string) (sql string, args []any) {
	args = []any{f.Reason, store.Printable(f.Type)}
	switch {
	case action == entity.Skip:
		return waitCandidates, args
	case action == entity.Retry:
		return eitherCandidates, args
	case f.onlyState():
		return stateCandidates, []any{store.Printable(f.State)}
	}
	return rejectedCandidates, args
}

func (f Filter) onlyState() bool { return f.Reason == "" && f.Type == "" }

// admits leaves out an entity whose matching rejections are beyond repair, lest
// the action be done to some other event of it.
func (f Filter) admits(action string, c candidate, e *entity.Snapshot) bool {
	switch {
	case f.State != "" && f.State != e.Row.State, e.Repair(action, now()).Change == nil:
		return false
	case action == entity.Reset:
		refused := e.Restart().Refused
		return f.onlyState() || len(refused) > 0 && c.after >= refused[0].After
	}
	rewind := e.Rewind()
	return c.waits > 0 || len(rewind) > 0 && c.version >= rewind[0].Version
}

// match hands fn the matching entities, a page at a time in key order.
func (a *Admin) match(ctx context.Context, action string, f Filter, fn func([]*entity.Snapshot) error) error {
	if known := reasons(action); f.Reason != "" && !slices.Contains(known, f.Reason) {
		return fmt.Errorf("%w: %s cannot select by the reason %q, only by %q", ErrInvalid, action, f.Reason, known)
	}
	sql, args := f.candidates(action)
	for after := ""; ; {
		page, err := collect(ctx, a, sql, scanCandidate, append([]any{[]byte(after), pageSize}, args...)...)
		if err != nil || len(page) == 0 {
			return err
		}
		keys := make([]string, len(page))
		for i, c := range page {
			keys[i], after = c.key, c.key
		}
		entities, err := a.db.Inspect(ctx, keys)
		if err != nil {
			return err
		}
		var matches []*entity.Snapshot
		for i, e := range entities {
			if f.admits(action, page[i], e) {
				matches = append(matches, e)
			}
		}
		if err := fn(matches); err != nil {
			return err
		}
	}
}

func scanCandidate(r store.Row) (c candidate, err error) {
	var key []byte
	err = r.Scan(&key, &c.waits, &c.version, &c.after)
	c.key = string(key)
	return c, err
}
