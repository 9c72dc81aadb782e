package pgstore

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// mergeSizes are the numbers of rows that one merged INSERT may have. There are
// few, because each is a prepared statement of its own.
var mergeSizes = [...]int{100, 10}

// mergeRecheck is how long it takes to notice a trigger added to a table.
const mergeRecheck = time.Second

const sqlName = `(?:\w+|"[^"]+")`

var plainInsert = regexp.MustCompile(`(?i)^\s*(INSERT\s+INTO\s+(` + sqlName + `(?:\.` + sqlName + `)?)\s*` +
	`(?:\([\w\s,"]+\))?\s*VALUES)\s*\(([$\d\s,]+)\)\s*(ON\s+CONFLICT\s*(?:\([\w\s,"]+\))?\s*DO\s+NOTHING)?\s*$`)

// merger joins consecutive runs of INSERT ... VALUES ($1, $2, ...) into one
// statement, which Postgres runs several times faster. It does so only where
// nothing could tell: on tables with no trigger, rule or row security.
type merger struct {
	table   string
	sql     [len(mergeSizes)]string
	allowed atomic.Bool
	checked atomic.Int64
}

func newMerger(sql string) *merger {
	parts := plainInsert.FindStringSubmatch(sql)
	if parts == nil {
		return nil
	}
	params := strings.Split(parts[3], ",")
	for i, p := range params {
		if strings.TrimSpace(p) != placeholder(i+1) || i >= 65535/mergeSizes[0] {
			return nil
		}
	}
	m := &merger{table: parts[2]}
	for i, size := range mergeSizes {
		rows := make([]string, size)
		for r := range rows {
			for c := range params {
				params[c] = placeholder(r*len(params) + c + 1)
			}
			rows[r] = "(" + strings.Join(params, ", ") + ")"
		}
		m.sql[i] = parts[1] + " " + strings.Join(rows, ", ") + " " + parts[4]
	}
	return m
}

func (m *merger) texts() []string {
	if m == nil {
		return nil
	}
	return m.sql[:len(m.sql):len(m.sql)]
}

// Foreign keys are internal triggers. They are safe unless a table refers to
// itself, where a later row could satisfy an earlier one.
const mergeableSQL = `SELECT 1 FROM pg_class c
	WHERE c.oid = to_regclass($1) AND c.relkind = 'r' AND NOT c.relhasrules AND NOT c.relrowsecurity
		AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND (NOT tgisinternal OR tgconstrrelid = c.oid))`

func (m *merger) allow(ctx context.Context, b *batch) bool {
	if now := time.Now().UnixNano(); now-m.checked.Load() > int64(mergeRecheck) {
		tag, err := b.conn.Exec(ctx, mergeableSQL, m.table)
		m.allowed.Store(err == nil && tag.RowsAffected() == 1)
		m.checked.Store(now)
	}
	return m.allowed.Load()
}

// merged returns the actions with runs of one mergeable INSERT joined.
func (b *batch) merged(ctx context.Context, actions []action) []action {
	out := actions[:0]
	for len(actions) > 0 {
		run, from := 1, actions[0].from
		for from != nil && from.merge != nil && run < len(actions) && actions[run].from == from {
			run++
		}
		for i, size := range mergeSizes {
			for ; run >= size && from.merge.allow(ctx, b); run -= size {
				joined, ok := b.join(ctx, from.merge.sql[i], actions[:size])
				if !ok {
					break
				}
				out, actions = append(out, joined), actions[size:]
			}
		}
		out, actions = append(out, actions[:run]...), actions[run:]
	}
	return out
}

// join fails if the table has changed since the rows' arguments were encoded, so
// that the merged statement would read them as other types.
func (b *batch) join(ctx context.Context, sql string, rows []action) (action, bool) {
	ctx, cancel := context.WithTimeout(ctx, describeLimit) // parsing waits for a lock on the table
	defer cancel()
	a := action{from: rows[0].from, step: b.prepare(ctx, sql)}
	oids := slices.Repeat(rows[0].oids, len(rows))
	if a.name != "" && !slices.Equal(a.oids, oids) {
		b.encoder.doubt(a.from)
		return a, false
	}
	a.user, a.oids, a.values, a.formats = true, oids, make([][]byte, 0, len(oids)), make([]int16, 0, len(oids))
	for i := range rows {
		a.values, a.formats = append(a.values, rows[i].values...), append(a.formats, rows[i].formats...)
	}
	return a, true
}
