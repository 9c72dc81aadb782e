package store

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
)

// Filter describes the entities to repair. An empty field matches anything.
type Filter struct{ Reason, State, Type string }

// OnlyState says that it names no event.
func (f Filter) OnlyState() bool { return f.Reason == "" && f.Type == "" }

// Candidate is an entity that has a matching wait, or matching rejections. Of the
// latest that has a step, Version is that step's; of the latest that has none, After
// is the entity's version before it. Either may be -1.
type Candidate struct {
	Key            string
	Waits          bool
	Version, After int64
}

// The parameters are the machine, the key to start after, the page's size, the
// reason and the type.
const (
	pastKey = ofMachine + "AND key > $2 "
	onePage = " ORDER BY key LIMIT $3"

	waitCandidates = "SELECT key, 1 AS waits, -1 AS version, -1 AS after FROM inorder_waits" + pastKey +
		"AND ($4 = '' OR kind = $4 OR $4 = 'gap' AND kind = 'gap_timeout') AND ($5 = '' OR head_type = $5)" + onePage
	rejectedCandidates = `SELECT key, 0 AS waits, max(CASE has_step WHEN 1 THEN after + 1 ELSE -1 END) AS version,
			max(CASE has_step WHEN 0 THEN after ELSE -1 END) AS after
		FROM inorder_rejected` + pastKey + "AND ($4 = '' OR reason = $4) AND ($5 = '' OR type = $5) GROUP BY key" + onePage
	eitherCandidates = `SELECT key, max(waits), max(version), max(after)
		FROM (SELECT * FROM (` + waitCandidates + `) AS w UNION ALL SELECT * FROM (` + rejectedCandidates + `) AS r) AS c GROUP BY key` + onePage
	stateCandidates = "SELECT key, 0, 0, 0 FROM inorder_entities" + pastKey + "AND state = $4" + onePage
)

// Candidates returns, in key order, up to n entities after a key for which an action may be
// what the filter means. Their states are yet to be checked.
func (es Entities) Candidates(ctx context.Context, action string, f Filter, after string, n int) ([]Candidate, error) {
	sql, args := rejectedCandidates, []any{[]byte(after), n, f.Reason, Printable(f.Type)}
	switch {
	case action == entity.Skip:
		sql = waitCandidates
	case action == entity.Retry:
		sql = eitherCandidates
	case f.OnlyState():
		sql, args = stateCandidates, append(args[:2], Printable(f.State))
	}
	return collect(ctx, es, sql, func(r Row) (c Candidate, err error) {
		var waits int64
		c.Key, err = scanKey(r, &waits, &c.Version, &c.After)
		c.Waits = waits != 0
		return c, err
	}, args...)
}
