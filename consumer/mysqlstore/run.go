package mysqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
)

// A statement takes rows until it has statementBytes, which leaves it well within smallestPacket.
const (
	statementBytes = 1 << 20
	smallestPacket = 4 << 20
)

// run is one of a statement, for all of its rows.
type run struct {
	conn
	each          func(store.Row) error
	changed, read int64
}

// all takes a row with a large value by itself, and all others together.
func (r *run) all(ctx context.Context, f form, rows []row) (err error) {
	for len(rows) > 0 {
		n := slices.IndexFunc(rows, row.large)
		if n < 0 {
			n = len(rows)
		}
		n = max(n, 1)
		f.Many = n > 1
		part := rows[:n]
		for _, step := range r.d.steps(f) {
			if part, err = r.step(ctx, &step, part); err != nil {
				return withState(err)
			}
		}
		rows = rows[n:]
	}
	return nil
}

// step returns the rows that go on to the next.
func (r *run) step(ctx context.Context, s *mysqltext.Step, rows []row) (kept []row, err error) {
	if s.Reads && r.each == nil && !s.Locks {
		return rows, nil
	} else if s.Picks > 0 {
		return r.pick(ctx, s, rows)
	}
	for len(rows) > 0 {
		text, args, n := render(s, rows)
		switch err := r.send(ctx, text, args, s); {
		case err == nil:
			kept = append(kept, rows[:n]...)
		case !s.Sifts || number(err) != codeDuplicate:
			return nil, err
		case n > 1:
			for half := range slices.Chunk(rows[:n], (n+1)/2) {
				if half, err = r.step(ctx, s, half); err != nil {
					return nil, err
				}
				kept = append(kept, half...)
			}
		}
		rows = rows[n:]
	}
	return kept, nil
}

func (r *run) pick(ctx context.Context, s *mysqltext.Step, rows []row) (picked []row, err error) {
	for i := 0; i < len(rows) && err == nil; i++ {
		reading := run{conn: r.conn, each: func(found store.Row) error {
			key := make([]any, s.Picks)
			if err := r.each(longerRow{found, key}); err != nil {
				return err
			}
			values, err := rowOf(key)
			picked = append(picked, slices.Concat(rows[i], values))
			return err
		}}
		text, args, _ := render(s, rows[i:i+1])
		err = reading.send(ctx, text, args, s)
	}
	return picked, err
}

// longerRow scans the columns that its reader does not know of into more.
type longerRow struct {
	store.Row
	more []any
}

func (r longerRow) Scan(dest ...any) error {
	for i := range r.more {
		dest = append(slices.Clip(dest), &r.more[i])
	}
	return r.Row.Scan(dest...)
}

func (r *run) send(ctx context.Context, text string, args []any, s *mysqltext.Step) error {
	exec, query := r.q.ExecContext, r.q.QueryContext
	if len(args) > 0 { // prepared, lest the driver write them out at twice their size
		stmt, err := r.prepareLarge(ctx, text, args)
		if err != nil {
			return err
		}
		defer stmt.Close()
		exec = func(ctx context.Context, _ string, args ...any) (sql.Result, error) {
			return stmt.ExecContext(ctx, args...)
		}
		query = func(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
			return stmt.QueryContext(ctx, args...)
		}
	}
	if !s.Reads {
		n, err := sqltx.Affected(exec(ctx, text, args...))
		if s.Upserts { // which is exact only if it updates every row
			n /= 2
		}
		r.changed += n
		return err
	}
	rows, err := query(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for r.each != nil && rows.Next() {
		r.read++
		if err := r.each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// tooLargeError is a statement that the server would answer by closing the connection.
type tooLargeError struct{ size, limit int }

func (e tooLargeError) Error() string {
	return fmt.Sprintf("a record of %d bytes does not fit the server's max_allowed_packet of %d; raise that to 64M", e.size, e.limit)
}

func (r *run) prepareLarge(ctx context.Context, text string, args []any) (*sql.Stmt, error) {
	e := tooLargeError{size: 256}
	for _, arg := range args {
		e.size += len(arg.([]byte))
	}
	if e.size > smallestPacket {
		if err := r.q.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&e.limit); err != nil {
			return nil, err
		} else if e.size > e.limit {
			return nil, e
		}
	}
	return r.q.PrepareContext(ctx, text)
}
