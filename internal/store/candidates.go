package store

import (
	"context"
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

// Filter describes the sources to repair. An empty field matches anything.
type Filter struct{ Reason, State, Type, Source string }

// OnlyState says that it names no event.
func (f Filter) OnlyState() bool { return f.Reason == "" && f.Type == "" }

// Matches says that the wait in focus is one that Candidates selects by.
func (f Filter) Matches(s *entity.Snapshot) bool {
	w := &s.Wait
	return (f.Reason == "" || string(w.Kind) == f.Reason || string(w.Kind) == f.Reason+"_timeout") && (f.Type == "" || s.Machine.SameEvent(w.HeadType, f.Type))
}

// Candidate is an entity's source that has a matching wait, or matching rejections. Of the
// latest that has a step, Version is that step's; of the latest that has none, After
// is the entity's version before it. Either may be -1. ByDeadline says that a deadline
// raised one of them.
type Candidate struct {
	Target
	Waits, ByDeadline bool
	Version, After    int64
}

// The parameters are the machine, the key and the source to start after, the page's size,
// the only source that is wanted, the reason and the type. The other names of that
// or of the state follow.
const (
	pastSource = ofMachine + "AND key >= $2 AND (key > $2 OR source > $3) AND (length($5/*pg: ::bytea */) = 0 OR source = $5) "
	onePage    = " GROUP BY key, source ORDER BY key, source LIMIT $4"

	waitCandidates = "SELECT key, source, 1 AS waits, 0 AS raised, -1 AS version, -1 AS after FROM inorder_waits" + pastSource +
		"AND ($6 = '' OR kind = $6 OR kind = $6 || '_timeout') AND ($7 = '' OR head_type IN ($7{NAMES}))" + onePage
	rejectedCandidates = `SELECT key, source, 0 AS waits, max(CASE seq WHEN -3 THEN 1 ELSE 0 END) AS raised,
			max(CASE has_step WHEN 1 THEN after + 1 ELSE -1 END) AS version, max(CASE has_step WHEN 0 THEN after ELSE -1 END) AS after
		FROM inorder_rejected` + pastSource + "AND ($6 = '' OR reason = $6) AND ($7 = '' OR type IN ($7{NAMES}))" + onePage
	eitherCandidates = `SELECT key, source, max(waits), max(raised), max(version), max(after)
		FROM (SELECT * FROM (` + waitCandidates + `) AS w UNION ALL SELECT * FROM (` + rejectedCandidates + `) AS r) AS c` + onePage
	stateCandidates = "SELECT key, $2/*pg: ::bytea */, 0, 0, 0, 0 FROM inorder_entities" + ofMachine + "AND key > $3 AND state IN ($4{NAMES}) ORDER BY key LIMIT $5"
)

// Candidates returns, in order, up to n sources after one for which an action may be what
// the filter means. Their entities' states are yet to be checked. A reset that names no
// event is for the filter's own source.
func (es Entities) Candidates(ctx context.Context, action string, f Filter, after Target, n int) ([]Candidate, error) {
	sql, args := rejectedCandidates, []any{[]byte(after.Key), []byte(after.Source), n, []byte(f.Source), f.Reason, Printable(f.Type)}
	names := es.Machine.Table.EventNames(f.Type)
	switch {
	case action == entity.Skip:
		sql = waitCandidates
	case action == entity.Retry:
		sql = eitherCandidates
	case f.OnlyState():
		sql, args = stateCandidates, []any{[]byte(f.Source), []byte(after.Key), Printable(f.State), n}
		names = es.Machine.Table.StateNames(f.State)
	}
	terms, others := browseTerms{args: args}, ""
	for i := 0; len(names) > 1 && i < len(names); i++ {
		others += ", " + terms.param(names[i])
	}
	return collect(ctx, es, strings.ReplaceAll(sql, "{NAMES}", others), func(r Row) (c Candidate, err error) {
		var source []byte
		var waits, raised int64
		c.Key, err = scanKey(r, &source, &waits, &raised, &c.Version, &c.After)
		c.Source, c.Waits, c.ByDeadline = string(source), waits != 0, raised != 0
		return c, err
	}, terms.args...)
}
