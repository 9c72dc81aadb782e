package store

import (
	"cmp"
	"context"
)

// sweepRows is about the most rows of one step of a sweep, unless it says otherwise.
const sweepRows = 5000

// sweep is a way through a machine's rows in some tables, by ranges. A key's rows are never split.
type sweep struct {
	tables []string
	rows   int
	// from is where the next range starts, or nil.
	from any
}

// byRowid says that a table's rows lie in the order they came, and that to go by key would
// rewrite a page for each.
func (es Entities) byRowid(table string) bool {
	return es.Dialect() == SQLite && table == entityTables[0]
}

// step hands fn the next range, as a FROM clause with its arguments.
func (s *sweep) step(ctx context.Context, es Entities, fn func(table, rows string, args []any) error) error {
	var key []byte
	var rowid int64
	table, column, from, dest := s.tables[0], "key", any([]byte{}), any(&key)
	if es.byRowid(table) {
		column, from, dest = "rowid", rowid, &rowid
	}
	if s.from != nil {
		from = s.from
	}
	rows, args := " FROM "+table+ofMachine+"AND "+column+" >= $2 ", []any{es.Machine.Name, from}
	more, err := QueryRow(ctx, es, "SELECT "+column+rows+"ORDER BY "+column+" LIMIT 1 OFFSET $3", append(args, cmp.Or(s.rows, sweepRows)-1), dest)
	if err != nil {
		return err
	}
	last, next := any(append([]byte{}, key...)), any(append(key, 0))
	if es.byRowid(table) {
		last, next = rowid, rowid+1
	}
	if more {
		rows, args = rows+"AND "+column+" <= $3 ", append(args, last)
	}
	if err := fn(table, rows, args); err != nil {
		return err
	}
	if s.from = next; !more {
		s.tables, s.from = s.tables[1:], nil
	}
	return nil
}

// deleteNext removes the next range, and returns how many entities that was.
func (s *sweep) deleteNext(ctx context.Context, es Entities) (entities int64, err error) {
	err = s.step(ctx, es, func(table, rows string, args []any) error {
		if isLast := len(args) == 2; isLast && es.byRowid(table) {
			args[1] = 0 // a VACUUM may have given rows that were ahead lower numbers
		}
		return es.InTx(ctx, func(c Conn) error {
			n, err := c.Exec(ctx, "DELETE"+rows, args...)
			if table == entityTables[0] {
				entities = n
			}
			return err
		})
	})
	return entities, err
}
