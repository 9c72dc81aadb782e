package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

// fitKeys is how many entities one step of FitDeadlines looks at.
const fitKeys = 2000

var (
	claimDeadlines = claimRows("inorder_deadlines", "first horizon", "wake_at > 0 AND wake_at >= @first AND wake_at <= @horizon ORDER BY wake_at", "key, "+noBytes+"/*pg: ::bytea */, ''")
	askLastBlock   = newQuestion("source:bytea reset_at", selectBlocks+"AND reset_at = @reset_at ORDER BY high DESC, version DESC LIMIT 1", scanBlock)
	renewDeadlines = NewStatement(RefParams+"owner ends", "UPDATE inorder_deadlines AS t SET wake_at = @ends {FROM}"+ofTarget+"AND t.owner = @owner")
)

// FirstDeadline returns the earliest time, from the one given on, of one that could be claimed were the group current, or 0.
func (es Entities) FirstDeadline(ctx context.Context, from, now entity.Micros) (first entity.Micros, err error) {
	_, err = QueryRow(ctx, es, "SELECT wake_at FROM inorder_deadlines"+ofMachine+"AND wake_at > 0 AND wake_at >= $2 AND wake_at <= $3 ORDER BY wake_at LIMIT 1",
		[]any{es.Machine.Name, from, now}, &first)
	return first, err
}

// ClaimDeadlines leases up to n deadlines that were due from first to the horizon: a time whose records have all been read.
func (es Entities) ClaimDeadlines(ctx context.Context, first, horizon entity.Micros, l Lease, n int) (claimed []Claimed, err error) {
	if err := es.InTx(ctx, func(c Conn) error { return c.Run(ctx, es.claim(claimDeadlines, l, n, &claimed).Int(first, horizon)) }); err != nil {
		return nil, err
	}
	return claimed, nil
}

// DueDeadlines sums up the deadlines that are due and have not been raised.
type DueDeadlines struct {
	// Lagging wait for a consumer, or for its group to catch up. Delayed wait for their own entities.
	Lagging, Delayed int64
	// OldestLagging is when the first of those could have been claimed, and OldestDelayed
	// when the first of those fell due. Either may be 0.
	OldestLagging, OldestDelayed entity.Micros
}

// Only an entity that waits delays a deadline. A subquery for each, unlike a join,
// leaves the database no plan that reads the deadlines which are pending.
const (
	delayedOfEntity = " FROM inorder_deadlines AS d WHERE d.key = w.key AND d.machine = $1 AND d.wake_at = 0 AND d.raised = 0 AND d.event <> '' {ONCE})"
	sumDelayed      = "SELECT CAST(coalesce(sum((SELECT count(*)" + delayedOfEntity + "), 0) AS bigint), coalesce(min((SELECT min(due_at)" + delayedOfEntity + "), 0) " +
		"FROM (SELECT DISTINCT key FROM inorder_waits" + ofMachine + ") AS w"
	sumLagging = "SELECT count(*), coalesce(min(wake_at), 0) FROM inorder_deadlines" + ofMachine + "AND wake_at > 0 AND wake_at <= $2 AND event <> ''"
)

// DueDeadlines reads only those that are due, and those of entities that wait.
func (es Entities) DueDeadlines(ctx context.Context, now entity.Micros) (d DueDeadlines, err error) {
	if !es.Machine.Table.HasDeadlines() { // any that an earlier definition started are never raised
		return d, nil
	}
	lagging, delayed := browseTerms{args: []any{now}}, browseTerms{}
	sql := sumLagging + " " + es.underOneName(&lagging, "inorder_deadlines")
	if _, err = QueryRow(ctx, es, sql, append([]any{es.Machine.Name}, lagging.args...), &d.Lagging, &d.OldestLagging); err == nil {
		sql = strings.ReplaceAll(sumDelayed, "{ONCE}", es.underOneName(&delayed, "d"))
		_, err = QueryRow(ctx, es, sql, append([]any{es.Machine.Name}, delayed.args...), &d.Delayed, &d.OldestDelayed)
	}
	return d, err
}

// underOneName returns conditions that leave out a row of inorder_deadlines if its deadline is also kept under an older name.
func (es Entities) underOneName(c *browseTerms, row string) (sql string) {
	for _, event := range es.Machine.Table.Events() {
		names := es.Machine.Table.EventNames(event)
		for i := 1; i < len(names); i++ {
			sql += "AND (" + row + ".event <> " + c.param(names[i]) + " OR NOT EXISTS (SELECT 1 FROM inorder_deadlines AS o WHERE o.key = " + row + ".key " +
				"AND o.machine = $1 AND o.event IN " + c.list(names[:i]) + ")) "
		}
	}
	return sql
}

// FitDeadlines looks at the next entities after a key, and gives them the deadlines that the machine
// has gained or changed since they entered their states. It returns the last key, or "" at the end.
func (es Entities) FitDeadlines(ctx context.Context, after string, clock func() entity.Micros) (last string, err error) {
	var end []byte
	more, err := QueryRow(ctx, es, "SELECT key FROM inorder_entities"+ofMachine+"AND key > $2 ORDER BY key LIMIT 1 OFFSET $3",
		[]any{es.Machine.Name, []byte(after), fitKeys - 1}, &end)
	if err != nil {
		return after, err
	}
	sql, args := es.selectUnfit([]byte(after), end)
	keys, err := collect(ctx, es, sql, func(r Row) (string, error) { return scanKey(r) }, args...)
	if err == nil && len(keys) > 0 {
		err = es.InTx(ctx, func(c Conn) error { return es.fit(ctx, c, keys, clock) })
	}
	switch {
	case err != nil:
		return after, err
	case more:
		return string(end), nil
	}
	return "", nil
}

// selectUnfit selects the keys in a range whose entities lack a deadline of their state, or have it for another time.
func (es Entities) selectUnfit(after, end []byte) (sql string, args []any) {
	param := func(v any) string {
		args = append(args, v)
		return "$" + strconv.Itoa(1+len(args))
	}
	inRange := ofMachine + "AND key > " + param(after)
	if end != nil {
		inRange += " AND key <= " + param(end)
	}
	var declared []string
	for _, state := range es.Machine.Table.States() {
		for _, d := range es.Machine.Deadlines(state) {
			for _, name := range es.Machine.Table.StateNames(state) {
				declared = append(declared, "("+param(name)+", "+param(d.Event)+", CAST("+param(d.After.Microseconds())+" AS bigint))")
			}
		}
	}
	due := " FROM inorder_entities AS e CROSS JOIN (VALUES " + strings.Join(declared, ", ") + ") AS declared" + inRange + " AND state = column1 "
	if es.Dialect() == MySQL { // which has no EXCEPT before 8.0.31
		return "SELECT DISTINCT key" + due + `AND NOT EXISTS (SELECT 1 FROM inorder_deadlines AS d
			WHERE d.key = e.key AND d.machine = e.machine AND event = column2 AND due_at - since = column3) ORDER BY key`, args
	}
	return "SELECT DISTINCT key FROM (SELECT key, column2, column3" + due +
		"EXCEPT SELECT key, event, due_at - since FROM inorder_deadlines" + inRange + ") AS lacking ORDER BY key", args
}

func (es Entities) fit(ctx context.Context, c Conn, keys []string, clock func() entity.Micros) error {
	snapshots := es.snapshots(keys)
	if err := c.Run(ctx, rowsOf(lockRow, snapshots)); err != nil {
		return err
	}
	var qs questions
	for _, s := range snapshots {
		if s.Row.Timed {
			qs.ask(askDeadlines, s)
		} else if s.Row.Steps == "" && es.Machine.Table.IsFinal(s.Row.State) {
			qs.askOfSource(askLastBlock, s, s.Source).Int(s.ResetAt)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return err
	}
	var changes amendments
	now := clock()
	for _, s := range snapshots {
		changes.add(s, s.FitDeadlines(now))
	}
	return c.Run(ctx, Optimistic(changes)...)
}
