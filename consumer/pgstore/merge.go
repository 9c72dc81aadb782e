package pgstore

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// mergeSizes are the numbers of rows that one merged INSERT may have. There are
// few, because each is a prepared statement of its own.
var mergeSizes = [...]int{100, 10}

// mergeRecheck is how long it takes to notice that a table has become mergeable.
const mergeRecheck = time.Second

const sqlName = `(?:\w+|"[^"]+")`

var plainInsert = regexp.MustCompile(`(?i)^\s*(INSERT\s+INTO\s+(` + sqlName + `(?:\.` + sqlName + `)?)\s*` +
	`(?:\([\w\s,"]+\))?\s*VALUES)\s*\(([$\d\s,]+)\)\s*(ON\s+CONFLICT\s*(?:\([\w\s,"]+\))?\s*DO\s+NOTHING)?\s*$`)

// merger joins consecutive runs of INSERT ... VALUES ($1, $2, ...) into one
// statement, which Postgres runs several times faster. It does so only where
// nothing could tell, and checks before the commit that this is still so.
type merger struct {
	table string
	sql   [len(mergeSizes)]string
	known atomic.Pointer[tableVerdict]
}

// tableVerdict says whether a table of one definition is mergeable.
type tableVerdict struct {
	table, definition string
	mergeable         bool
	checkedAt         time.Time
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

// verdict is that of the table as it was a moment ago, or with fresh as it is.
func (m *merger) verdict(ctx context.Context, conn *pgx.Conn, fresh bool) *tableVerdict {
	last := m.known.Load()
	if last != nil && !fresh && time.Since(last.checkedAt) < mergeRecheck {
		return last
	}
	v := &tableVerdict{table: m.table, checkedAt: time.Now()}
	err := conn.QueryRow(ctx, definitionSQL, m.table).Scan(&v.definition)
	if err == nil && last != nil && last.definition == v.definition {
		v.mergeable = last.mergeable
	} else if err == nil {
		v.mergeable, err = isMergeable(ctx, conn, v.definition)
	}
	if err == nil { // else the statements that follow fail too
		m.known.Store(v)
	}
	return v
}

// mayMerge decides once for each transaction.
func (b *batch) mayMerge(ctx context.Context, m *merger) bool {
	if b.verdicts[m] == nil {
		b.verdicts[m] = m.verdict(ctx, b.conn, b.sawAlter)
	}
	return b.verdicts[m].mergeable
}

// confirmMerges queues a check that the tables are as they were judged. It must
// follow the inserts, whose locks keep the tables from being altered later.
func (b *batch) confirmMerges(ctx context.Context) {
	for _, v := range b.verdicts {
		if v.mergeable {
			b.own(ctx, b.d.render(sameDefinitionSQL)).values = [][]byte{[]byte(v.table), []byte(v.definition)}
		}
	}
}

// merged returns the actions with runs of one mergeable INSERT joined.
func (b *batch) merged(ctx context.Context, actions []action) []action {
	if len(b.reach) > 0 && b.ownTx { // its settings may change what a table's name means
		return actions
	}
	out := actions[:0]
	for len(actions) > 0 {
		run, from := 1, actions[0].from
		for actions[0].mayJoin(from) && run < len(actions) && actions[run].mayJoin(from) {
			run++
		}
		for i, size := range mergeSizes {
			for ; run >= size && b.mayMerge(ctx, from.merge); run -= size {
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

// mayJoin leaves out an ExecOne, which needs a row count of its own.
func (a *action) mayJoin(u *userStatement) bool {
	return u != nil && u.merge != nil && a.from == u && a.one == nil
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
