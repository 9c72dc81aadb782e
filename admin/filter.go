package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/repair"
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
	held := []string{string(store.WaitRetry)}
	for _, kind := range heldKinds {
		held = append(held, string(kind))
	}
	switch action {
	case repair.Skip:
		return append(held, store.Gap, store.GapTimeout)
	case repair.Retry:
		return append(held, store.ByHandler, store.ByExecOne, store.Skipped)
	}
	return []string{store.Conflict, store.Stale}
}

// candidate is an entity that has a matching wait, or matching rejections of
// which version and at are the highest.
type candidate struct {
	key                string
	waits, version, at int64
}

// The parameters are the machine, the key to start after, the page's size, the
// reason and the type.
const (
	waitCandidates = `SELECT key, 1 AS waits, 0 AS version, 0 AS at FROM inorder_waits WHERE machine = $1 AND key > $2
		AND ($4 = '' OR kind = $4 OR $4 = 'gap' AND kind = 'gap_timeout') AND ($5 = '' OR head_type = $5) ORDER BY key LIMIT $3`
	rejectedCandidates = `SELECT key, 0 AS waits, max(version) AS version, max(CASE WHEN version = 0 THEN at ELSE 0 END) AS at
		FROM inorder_rejected WHERE machine = $1 AND key > $2
		AND ($4 = '' OR reason = $4) AND ($5 = '' OR type = $5) GROUP BY key ORDER BY key LIMIT $3`
	eitherCandidates = `SELECT key, max(waits), max(version), max(at)
		FROM (SELECT * FROM (` + waitCandidates + `) AS w UNION ALL SELECT * FROM (` + rejectedCandidates + `) AS r) AS c
		GROUP BY key ORDER BY key LIMIT $3`
	stateCandidates = "SELECT key, 0, 0, 0 FROM inorder_entities WHERE machine = $1 AND key > $2 AND state = $4 ORDER BY key LIMIT $3"
)

func (f Filter) candidates(action string) (sql string, args []any) {
	args = []any{f.Reason, store.Printable(f.Type)}
	switch {
	case action == repair.Skip:
		return waitCandidates, args
	case action == repair.Retry:
		return eitherCandidates, args
	case f.onlyState():
		return stateCandidates, []any{store.Printable(f.State)}
	}
	return rejectedCandidates, args
}

func (f Filter) onlyState() bool { return f.Reason == "" && f.Type == "" }

// admits leaves out an entity whose matching rejections are beyond repair, lest
// the action be done to some other event of it.
func (f Filter) admits(action string, c candidate, e *repair.Entity) bool {
	switch {
	case f.State != "" && f.State != e.Row.State, !e.Plan(action).Possible():
		return false
	case action == repair.Reset:
		return f.onlyState() || e.Refused.Events > 0 && c.at >= e.Refused.Since
	}
	return c.waits > 0 || e.Rewinds() && c.version >= e.Rewind.Version
}

// match hands fn the matching entities, a page at a time in key order.
func (a *Admin) match(ctx context.Context, action string, f Filter, fn func([]*repair.Entity) error) error {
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
		entities, err := a.target().Inspect(ctx, keys)
		if err != nil {
			return err
		}
		var matches []*repair.Entity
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
	err = r.Scan(&key, &c.waits, &c.version, &c.at)
	c.key = string(key)
	return c, err
}
