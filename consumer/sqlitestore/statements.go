package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/binary"
	"strconv"
	"sync"

	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
)

// statements keeps what it has prepared.
type statements struct {
	on       conn
	prepared map[string]*sql.Stmt
}

func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt := s.prepared[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := s.on.q.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if s.prepared == nil {
		s.prepared = map[string]*sql.Stmt{}
	}
	s.prepared[query] = stmt
	return stmt, nil
}

func (s *statements) close() {
	for _, stmt := range s.prepared {
		_ = stmt.Close() // its errors were those of its runs
	}
}

func (s *statements) exec(ctx context.Context, query string, args ...any) error {
	ctx = context.WithoutCancel(ctx)
	stmt, err := s.prepare(ctx, query)
	if err == nil {
		_, err = stmt.ExecContext(ctx, args...)
	}
	return err
}

// count runs a statement, and returns how many rows it gave or, if it has no columns, changed.
// After a query, SQLite's own count is still that of an earlier statement.
func (s *statements) count(ctx context.Context, query string, args []any) (n int64, err error) {
	ctx = context.WithoutCancel(ctx)
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	columns, _ := rows.Columns() // it fails only once they are closed
	if err := sqltx.EachRow(rows, func(store.Row) error { n++; return nil }); err != nil || len(columns) > 0 {
		return n, err
	}
	if stmt, err = s.prepare(ctx, "SELECT changes()"); err == nil {
		err = stmt.QueryRowContext(ctx).Scan(&n)
	}
	return n, err
}

func (s *statements) run(ctx context.Context, sets []*store.Set) error {
	for _, set := range sets {
		if err := ctx.Err(); err != nil {
			return err
		}
		if set.Len() == 0 {
			continue
		}
		if err := s.runSet(context.WithoutCancel(ctx), set); err != nil {
			return err
		}
	}
	return nil
}

var expanded sync.Map // *store.Statement to its SQL

func (s *statements) runSet(ctx context.Context, set *store.Set) error {
	query, ok := expanded.Load(set.Statement)
	if !ok {
		query = store.SQLite.Render(set.Expand("", func(i int, _ store.Param) string { return "?" + strconv.Itoa(i+1) }))
		expanded.Store(set.Statement, query)
	}
	stmt, err := s.prepare(ctx, query.(string))
	if err != nil {
		return err
	}
	args, rest := make([]any, len(set.Params)), make([][]byte, len(set.Params))
	for i, column := range set.Columns {
		rest[i] = column[store.Headroom:]
	}
	for range set.Len() {
		for i, p := range set.Params {
			var value []byte
			switch value, rest[i] = store.CutValue(rest[i]); p.Kind {
			case store.Int:
				args[i] = int64(binary.BigEndian.Uint64(value))
			case store.Text:
				args[i] = string(value)
			case store.Blob:
				args[i] = value
			}
		}
		if err := runRow(ctx, stmt, set, args); err != nil {
			return err
		}
	}
	return nil
}

func runRow(ctx context.Context, stmt *sql.Stmt, set *store.Set, args []any) (err error) {
	var n int64
	if set.Each == nil && (set.Writes() || !set.Exact) {
		n, err = sqltx.Affected(stmt.ExecContext(ctx, args...))
	} else if rows, failed := stmt.QueryContext(ctx, args...); failed != nil {
		return failed
	} else if set.Exact {
		err = sqltx.EachRow(rows, func(store.Row) error { n++; return nil })
	} else {
		err = sqltx.EachRow(rows, set.Each)
	}
	if err == nil && set.Exact && n != 1 {
		return store.ErrOutdated
	}
	return err
}
