package mysqlstore

import (
	"context"
	"database/sql"
	"strconv"
	"sync"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

// querier is a connection or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// conn is a store.Conn on a connection or in a transaction, ours or a caller's.
type conn struct {
	d *driver
	q querier
	// current has sets read past the snapshot that a caller's transaction may have.
	current bool
}

// form is one way of running a statement, or else SQL with so many arguments.
type form struct {
	statement *store.Statement
	sql       string
	args      int
	mysqltext.Use
	mysqltext.Flavor
}

var compiled sync.Map // a form to its steps

func (d *driver) steps(f form) []mysqltext.Step {
	f.Flavor = d.Flavor
	if steps, ok := compiled.Load(f); ok {
		return steps.([]mysqltext.Step)
	}
	sql, params := f.sql, make([]string, f.args)
	for i := range params {
		params[i] = "$" + strconv.Itoa(i+1)
	}
	if f.statement != nil {
		sql = f.statement.SQL
		for _, p := range f.statement.Params {
			params = append(params, "@"+p.Name)
		}
	}
	steps := d.Compile(sql, params, f.Use)
	compiled.Store(f, steps)
	return steps
}

func (c conn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return c.execAll(ctx, query, [][]any{args}, nil)
}

func (c conn) Query(ctx context.Context, query string, args []any, each func(store.Row) error) error {
	_, err := c.execAll(ctx, query, [][]any{args}, each)
	return err
}

// execAll runs SQL of this module for several rows of arguments.
func (c conn) execAll(ctx context.Context, query string, all [][]any, each func(store.Row) error) (n int64, err error) {
	rows := make([]row, len(all))
	for i, args := range all {
		if rows[i], err = rowOf(args); err != nil {
			return 0, err
		}
	}
	r := run{conn: c, each: each}
	err = r.all(ctx, form{sql: query, args: len(all[0])}, rows)
	return r.changed, err
}

func (c conn) Run(ctx context.Context, sets ...*store.Set) error {
	for _, set := range sets {
		r := run{conn: c, each: set.Each}
		if set.Exact && r.each == nil {
			r.each = func(store.Row) error { return nil }
		}
		if err := r.all(ctx, form{statement: set.Statement, Use: mysqltext.Use{Current: c.current}}, rowsOf(set)); err != nil {
			return err
		}
		if set.Exact && max(r.changed, r.read) != int64(set.Len()) {
			return store.ErrOutdated
		}
	}
	return nil
}
