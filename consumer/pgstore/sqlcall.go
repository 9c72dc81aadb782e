package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/sqltx"
)

var errNeedsSQLStore = errors.New("InSQLTx needs a store from pgstore.NewSQL; stdlib.OpenDBFromPool makes a *sql.DB of a pool")

// lend runs fn with the transaction as a *sql.Tx.
func (tx *callTx) lend(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	b, ok := tx.batch.conn.PgConn().CustomData()[borrowedKey].(*borrowed)
	if !ok {
		return errNeedsSQLStore
	}
	c := &sqlCall{tx: tx, conn: b.driver}
	return cmp.Or(sqltx.Lend(ctx, c, fn), c.refused)
}

// sqlCall holds the statements of a *sql.Tx to the rules of its callTx.
type sqlCall struct {
	tx         *callTx
	conn       sqltx.Conn
	savepoints sqltx.Savepoints
	// refused fails the call even if its function takes no notice.
	refused error
}

func (c *sqlCall) permit(query string, args []sqldriver.NamedValue) error {
	var r reach
	switch {
	case slices.ContainsFunc(args, func(arg sqldriver.NamedValue) bool { _, is := arg.Value.(*setsErrand); return is }):
		r = reachesTransaction // as in txConn.Run
	case !c.ownsSavepoint(query):
		r = c.tx.reachOf(query)
	}
	err := c.tx.permit(r)
	c.refused = cmp.Or(c.refused, err)
	return err
}

// savepointCommand matches a statement that makes or uses a savepoint, and does nothing else.
var savepointCommand = regexp.MustCompile(`(?i)^\s*(?:(savepoint)|(release)(?:\s+savepoint)?|rollback\s+to(?:\s+savepoint)?)\s+(\w{1,63}|"[^"]{1,63}")[\s;]*$`)

// ownsSavepoint reports whether query makes a savepoint, or uses one that this call
// has made. database/sql has no other way to nest a transaction.
func (c *sqlCall) ownsSavepoint(query string) bool {
	m := savepointCommand.FindStringSubmatch(query)
	if m == nil {
		return false
	}
	name, quoted := strings.CutPrefix(strings.TrimSuffix(m[3], `"`), `"`)
	if !quoted {
		name = strings.ToLower(name)
	}
	switch {
	case strings.HasPrefix(name, "inorder"):
		return false
	case m[1] != "":
		c.savepoints.Begin(name)
		return true
	case m[2] != "":
		return c.savepoints.Release(name)
	}
	return c.savepoints.RollBackTo(name)
}

func (c *sqlCall) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if err := c.permit(query, args); err != nil {
		return nil, err
	}
	return c.conn.ExecContext(ctx, query, args)
}

func (c *sqlCall) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if err := c.permit(query, args); err != nil {
		return nil, err
	}
	return c.conn.QueryContext(ctx, query, args)
}

// CheckNamedValue leaves arguments to pgx.
func (*sqlCall) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

// PrepareContext leaves preparing to pgx's cache. To close a real statement would
// also drop one of the same text that the batch has prepared.
func (c *sqlCall) PrepareContext(_ context.Context, query string) (sqldriver.Stmt, error) {
	return callStmt{call: c, query: query}, nil
}

type callStmt struct {
	sqldriver.Stmt // for Exec and Query, which database/sql leaves alone given these
	call           *sqlCall
	query          string
}

func (callStmt) Close() error  { return nil }
func (callStmt) NumInput() int { return -1 }

func (s callStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return s.call.ExecContext(ctx, s.query, args)
}

func (s callStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return s.call.QueryContext(ctx, s.query, args)
}
