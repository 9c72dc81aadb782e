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

// deleteWhere removes a machine's rows from small tables.
func (es Entities) deleteWhere(ctx context.Context, c Conn, tables []string, filter string, args ...any) error {
	for _, table := range tables {
		if _, err := c.Exec(ctx, "DELETE FROM "+table+ofMachine+filter, append([]any{es.Machine.Name}, args...)...); err != nil {
			return err
		}
	}
	return nil
}
