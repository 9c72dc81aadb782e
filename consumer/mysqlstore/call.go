package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/sqltx"
)

// lent tells this store's transactions from SQLite's, which are of the same type.
type lent struct{ tx *sql.Tx }

// call runs a function that InTx staged.
func (b *batch) call(ctx context.Context, fn func(context.Context, any) error) error {
	return sqltx.Under(b.sqlConn, func(conn sqltx.Conn) error {
		c := &callConn{t: b.transaction, conn: conn}
		err := sqltx.Lend(ctx, c, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, lent{tx}) })
		return cmp.Or(err, c.refused)
	})
}

// callConn holds a call's statements to the rules for staged ones.
type callConn struct {
	t          *transaction
	conn       sqltx.Conn
	savepoints sqltx.Savepoints
	// refused fails the call even if its function takes no notice.
	refused error
}

// permit may be asked twice about one run of a statement.
func (c *callConn) permit(ctx context.Context, query string) error {
	s := c.t.d.handlers.read(query)
	if s.Savepoint != nil && c.owns(s.Savepoint) {
		return nil
	}
	err := s.Refusal
	if err == nil {
		err = c.t.d.checkEngines(ctx, s.Writes, func(look func(querier) error) error {
			return sqltx.Lend(ctx, c.conn, func(_ context.Context, tx *sql.Tx) error { return look(tx) })
		})
	}
	c.refused = cmp.Or(c.refused, err)
	return err
}

func (c *callConn) owns(s *mysqltext.Savepoint) bool {
	switch {
	case s.Name == savepoint:
		return false
	case s.Verb == "SAVEPOINT":
		c.savepoints.Begin(s.Name)
		return true
	case s.Verb == "RELEASE":
		return c.savepoints.Release(s.Name)
	}
	return c.savepoints.RollBackTo(s.Name)
}

func (c *callConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if err := c.permit(ctx, query); err != nil {
		return nil, err
	}
	return c.conn.ExecContext(ctx, c.t.tagged(query), args)
}

func (c *callConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if err := c.permit(ctx, query); err != nil {
		return nil, err
	}
	return c.conn.QueryContext(ctx, c.t.tagged(query), args)
}

func (c *callConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	if err := c.permit(ctx, query); err != nil {
		return nil, err
	}
	return c.conn.PrepareContext(ctx, c.t.tagged(query))
}

// CheckNamedValue accepts the arguments that the real driver does.
func (c *callConn) CheckNamedValue(v *sqldriver.NamedValue) error {
	if checker, ok := c.conn.(sqldriver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return sqldriver.ErrSkip
}
