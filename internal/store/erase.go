package store

import (
	"context"
	"slices"
)

// entityTables have all that is stored under an entity's key, but for malformed records
// and repairs. Whoever removes from them starts with the first, whose row is the lock.
var entityTables = []string{"inorder_entities", "inorder_sources", "inorder_history", "inorder_seen", "inorder_waits",
	"inorder_parked", "inorder_rejected", "inorder_violations", "inorder_skips", "inorder_deadlines"}

func deleteKey(table string) *Statement {
	return NewStatement(RefParams, "DELETE FROM "+table+" AS t {USING}"+ofTarget)
}

var deleteKeys = func() (all []*Statement) {
	for _, table := range slices.Concat(entityTables, []string{"inorder_repairs"}) {
		all = append(all, deleteKey(table))
	}
	return all
}()

// erase returns the sets that remove entities whose rows are locked, with their repairs.
func erase(refs ...Ref) []*Set {
	sets := make([]*Set, len(deleteKeys))
	for i, stmt := range deleteKeys {
		sets[i] = stmt.Set(len(refs))
		for _, ref := range refs {
			sets[i].Ref(ref)
		}
	}
	return sets
}

// sweepRows is about the most rows of one step of a sweep. A key's are never split.
const sweepRows = 5000

// sweep is a way through a machine's rows in some tables, by ranges of keys.
type sweep struct {
	tables []string
	from   string
}

// step hands fn the next range, as a FROM clause with its arguments after the machine.
func (s *sweep) step(ctx context.Context, es Entities, fn func(table, rows string, args []any) error) error {
	table := s.tables[0]
	rows, args := " FROM "+table+ofMachine+"AND key >= $2 ", []any{es.Machine.Name, []byte(s.from)}
	var end []byte
	more, err := QueryRow(ctx, es, "SELECT key"+rows+"ORDER BY key LIMIT 1 OFFSET $3", append(args, sweepRows-1), &end)
	if err != nil {
		return err
	}
	if more {
		rows, args = rows+"AND key <= $3", append(args, append([]byte{}, end...))
	}
	if err := fn(table, rows, args); err != nil {
		return err
	}
	if s.from = string(end) + "\x00"; !more {
		s.tables, s.from = s.tables[1:], ""
	}
	return nil
}

// deleteNext removes the next range, and returns how many entities that was.
func (s *sweep) deleteNext(ctx context.Context, es Entities) (entities int64, err error) {
	err = s.step(ctx, es, func(table, rows string, args []any) error {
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

// deleteWhere removes a machine's rows from small tables.
func (es Entities) deleteWhere(ctx context.Context, c Conn, tables []string, filter string, args ...any) error {
	for _, table := range tables {
		if _, err := c.Exec(ctx, "DELETE FROM "+table+ofMachine+filter, append([]any{es.Machine.Name}, args...)...); err != nil {
			return err
		}
	}
	return nil
}
