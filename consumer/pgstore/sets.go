package pgstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/internal/store"
)

// A plan is cached while a table is small and used once it is large, so sets
// are planned as index lookups whatever the statistics say. The session's own
// settings are put aside, and restored before anyone else's statements.
const (
	plannerSettings = `set_config('inorder.planner', concat_ws(' ', current_setting('enable_seqscan'),
			current_setting('enable_bitmapscan'), current_setting('plan_cache_mode')), true),
		set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('plan_cache_mode', 'force_generic_plan', true)`
	plannerRestored = `set_config('enable_seqscan', split_part(current_setting('inorder.planner'), ' ', 1), true),
		set_config('enable_bitmapscan', split_part(current_setting('inorder.planner'), ' ', 2), true),
		set_config('plan_cache_mode', split_part(current_setting('inorder.planner'), ' ', 3), true)`

	enterPlanner = "SELECT " + plannerSettings
	leavePlanner = "SELECT " + plannerRestored
)

// The SQLSTATEs that inorder_require raises.
const (
	codeOutdated = "IO001"
	codeOverrun  = "IO003"
	codeAltered  = "IO004"
)

// requireRows makes a statement abort its pipeline unless it changes, or finds, n
// rows. A check in Go would come too late: COMMIT is already on its way.
func (d *driver) requireRows(sql, n string, writes bool) string {
	if writes {
		sql += "\nRETURNING 1"
	}
	return fmt.Sprintf("WITH inorder_changed AS (%s) SELECT %s(count(*) = %s, '%s', '%s') FROM inorder_changed",
		sql, d.render("inorder_require"), n, codeOutdated, store.ErrOutdated)
}

// form is one way of running a statement.
type form struct {
	*store.Statement
	many, exact bool
}

func (d *driver) sqlFor(f form) string {
	if sql, ok := d.forms.Load(f); ok {
		return sql.(string)
	}
	sql, n := f.Expand("", func(i int, p store.Param) string { return fmt.Sprintf("$%d::%s", i+1, p.Kind) }), "1"
	if f.many {
		sql, n = forMany(f.Statement), "cardinality($1)"
	}
	if sql = d.render(sql); f.exact {
		sql = d.requireRows(sql, n, f.Writes())
	}
	d.forms.Store(f, sql)
	return sql
}

func forMany(s *store.Statement) string {
	var columns []string
	for i, p := range s.Params {
		columns = append(columns, fmt.Sprintf("unnest($%d::%s[]) AS _%s", i+1, p.Kind, p.Name))
	}
	rows := "(SELECT " + strings.Join(columns, ", ") + ") AS u"
	sql := s.Expand(rows, func(_ int, p store.Param) string { return "u._" + p.Name })
	if !s.Writes() {
		return "SELECT found.* FROM " + rows + ", LATERAL (SELECT * FROM (" + sql + ") AS one OFFSET 0) AS found"
	}
	// An array test can be neither hashed nor merged, which leaves the planner
	// nothing but one lookup for each row.
	return strings.Replace(sql, "t.key = u._key", "t.key = ANY (ARRAY[u._key])", 1)
}

// sets queues those of the sets that have rows.
func (p *pipe) sets(ctx context.Context, sets []*store.Set) {
	for _, set := range sets {
		n := set.Len()
		if n == 0 {
			continue
		}
		s := p.own(ctx, p.d.sqlFor(form{set.Statement, n > 1, set.Exact}))
		s.each, s.formats = set.Each, allBinary
		s.values = make([][]byte, len(set.Params))
		for i, column := range set.Columns {
			if column = p.d.text.column(set.Params[i].Kind, column); n == 1 {
				s.values[i], _ = store.CutValue(column[store.Headroom:])
				continue
			}
			// Dimensions, null flag, element type, length, lower bound.
			for at, word := range [...]uint32{1, 0, elementOIDs[set.Params[i].Kind], uint32(n), 1} {
				binary.BigEndian.PutUint32(column[4*at:], word)
			}
			s.values[i] = column
		}
	}
}

var (
	allBinary   = []int16{pgtype.BinaryFormatCode}
	elementOIDs = map[store.Kind]uint32{store.Int: pgtype.Int8OID, store.Text: pgtype.TextOID, store.Blob: pgtype.ByteaOID}
)

func placeholder(n int) string { return "$" + strconv.Itoa(n) }
