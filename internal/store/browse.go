package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// Browse selects a page of one table's rows. An empty field matches anything.
type Browse struct {
	Kinds               []string
	State, Type, Prefix string
	Since, Until        entity.Micros
	// After is where the page before ended, if there was one.
	After *Bookmark
	Limit int
}

// Bookmark is a row's place in a list. Tie counts the rows up to it that have the same time and key.
type Bookmark struct {
	At  entity.Micros
	Key string
	Tie int
}

// Listed is a row of any list.
type Listed struct {
	Bookmark
	Seq                               sequence.Number
	Source, Kind, Type, State, Detail string
}

// Log is a table of things that happened, as the SQL for each column of [Listed].
type Log struct {
	table, only                                string
	source, at, seq, kind, typ, state, details string
	// tie orders the rows that have the same time and key.
	tie string
}

// The logs.
var (
	ViolationLog = Log{"inorder_violations", "", "source", "at", "seq", "kind", "type", "state", "detail", "serial"}
	RejectedLog  = Log{"inorder_rejected", "", "source", "at", "seq", "reason", "type", "''", "cause", "arrival, seq, fingerprint, source"}
	MalformedLog = Log{"inorder_malformed", "", noSource, "at", "seq", "'malformed'", "type", "''", "cause", "digest"}
	RequestLog   = Log{"inorder_repairs", "AND done_at = 0 ", "source", "requested_at", "-1", "action", "''", "''", "reason", "id"}
	// DeadlineLog has those that are not raised, by when they are due.
	DeadlineLog = Log{"inorder_deadlines", "AND raised = 0 AND event <> '' ", noSource, "due_at", "-1", "CASE wake_at WHEN 0 THEN 'delayed' ELSE 'lagging' END", "event", "''", "''", "event"}
)

const noSource = "NULL/*pg: ::bytea */"

// browseTerms gathers SQL and its parameters, after the machine's name. What does not
// apply is left out, rather than made true, so that each selection has a plan of its own.
type browseTerms struct {
	sql  string
	args []any
}

func (c *browseTerms) param(value any) string {
	c.args = append(c.args, value)
	return fmt.Sprint("$", len(c.args)+1)
}

func (c *browseTerms) and(condition string) { c.sql += "AND " + condition + " " }

// oneOf leaves out the empty values.
func (c *browseTerms) oneOf(column string, values ...string) {
	if list := c.list(values); list != "()" {
		c.and(column + " IN " + list)
	}
}

func (c *browseTerms) list(values []string) string {
	var params []string
	for _, value := range values {
		if value != "" {
			params = append(params, c.param(Printable(value)))
		}
	}
	return "(" + strings.Join(params, ", ") + ")"
}

// keysFrom selects the keys with a prefix as a range, which a primary key can serve.
func (c *browseTerms) keysFrom(prefix string) {
	if prefix != "" {
		c.and("key >= " + c.param([]byte(prefix)))
	}
	for end := []byte(prefix); len(end) > 0; end = end[:len(end)-1] {
		if end[len(end)-1]++; end[len(end)-1] != 0 {
			c.and("key < " + c.param(end))
			return
		}
	}
}

func scanListed(r Row) (l Listed, err error) {
	var source []byte
	l.Key, err = scanKey(r, &l.At, (*int64)(&l.Seq), &l.Kind, &l.Type, &l.State, &l.Detail, &source)
	l.Source = string(source)
	return l, err
}

// BrowseLog returns the newest rows first.
func (es Entities) BrowseLog(ctx context.Context, log Log, b Browse) ([]Listed, error) {
	c := browseTerms{sql: log.only}
	c.keysFrom(b.Prefix)
	c.oneOf(log.kind, b.Kinds...)
	c.oneOf(log.typ, es.Machine.Table.EventNames(b.Type)...)
	c.oneOf(log.state, es.Machine.Table.StateNames(b.State)...)
	if log == DeadlineLog {
		c.sql += es.underOneName(&c, log.table)
	}
	if b.Since != 0 {
		c.and(log.at + " >= " + c.param(b.Since))
	}
	if b.Until != 0 {
		c.and(log.at + " <= " + c.param(b.Until))
	}
	var last Bookmark
	if b.After != nil {
		last = *b.After
		c.and(fmt.Sprintf("(%s, key) <= (%s, %s)", log.at, c.param(last.At), c.param([]byte(last.Key))))
	}
	sql := "SELECT " + strings.Join([]string{"key", log.at, log.seq, log.kind, log.typ, log.state, log.details, log.source}, ", ") +
		" FROM " + log.table + ofMachine + c.sql + "ORDER BY 2 DESC, 1 DESC, " + log.tie + " LIMIT " + c.param(b.Limit+last.Tie)
	rows, err := collect(ctx, es, sql, scanListed, c.args...)
	var page []Listed
	var previous Bookmark
	for _, row := range rows {
		if row.Tie = 1; row.At == previous.At && row.Key == previous.Key {
			row.Tie += previous.Tie
		}
		if previous = row.Bookmark; len(page) < b.Limit && (row.At != last.At || row.Key != last.Key || row.Tie > last.Tie) {
			page = append(page, row)
		}
	}
	return page, err
}

// BrowseWaits returns the places of entities that wait, the longest waiting first.
// With no kinds, that is with any but ready and queued.
func (es Entities) BrowseWaits(ctx context.Context, b Browse) ([]Listed, error) {
	var c browseTerms
	c.keysFrom(b.Prefix)
	if c.oneOf("kind", b.Kinds...); len(b.Kinds) == 0 {
		c.and("kind NOT IN ('ready', 'queued')")
	}
	c.sql += "GROUP BY key "
	if b.After != nil {
		c.sql += fmt.Sprintf("HAVING (min(since), key) > (%s, %s) ", c.param(b.After.At), c.param([]byte(b.After.Key)))
	}
	sql := "SELECT key, min(since), -1, '', '', '', '', " + noSource + " FROM inorder_waits" + ofMachine + c.sql + "ORDER BY 2, 1 LIMIT " + c.param(b.Limit)
	return collect(ctx, es, sql, scanListed, c.args...)
}

// browseWindow is how many entities are read in key order in search of a state.
const browseWindow = 20_000

// BrowseEntities returns entities in key order.
//
// No index has the state, since every event would pay for it. A common state is
// found nearby. For any other it is much quicker to read the table as it lies than
// to go on by key, and an order that no index has makes the database do that.
func (es Entities) BrowseEntities(ctx context.Context, b Browse) ([]Listed, error) {
	var c browseTerms
	if c.keysFrom(b.Prefix); b.After != nil {
		c.and("key > " + c.param([]byte(b.After.Key)))
	}
	const columns = "SELECT key, 0, seq, '', '', state, '', " + noSource + " FROM "
	keys, limit := "inorder_entities"+ofMachine+c.sql, " LIMIT "+c.param(b.Limit)
	if b.State == "" {
		return collect(ctx, es, columns+keys+"ORDER BY key"+limit, scanListed, c.args...)
	}
	inState := "state IN " + c.list(es.Machine.Table.StateNames(b.State))
	rows, err := collect(ctx, es, fmt.Sprintf("%s(SELECT key, seq, state FROM %sORDER BY key LIMIT %d) AS near WHERE %s ORDER BY key%s",
		columns, keys, browseWindow, inState, limit), scanListed, c.args...)
	if err != nil || len(rows) == b.Limit {
		return rows, err
	}
	return collect(ctx, es, columns+keys+"AND "+inState+" ORDER BY key /*pg: || '' */"+limit, scanListed, c.args...)
}

// EarliestSteps returns an entity's first block of history, which is the first to be pruned.
func (es Entities) EarliestSteps(ctx context.Context, key string) (entity.Steps, error) {
	var steps []byte
	_, err := QueryRow(ctx, es, "SELECT steps FROM inorder_history"+ofMachine+ofKey+"ORDER BY source, reset_at, high, version LIMIT 1",
		[]any{es.Machine.Name, []byte(key)}, &steps)
	return entity.Steps(steps), err
}
