// Package sqltx lends a handler a *sql.Tx that cannot end the transaction behind it.
//
// A *sql.Tx is a struct, so its Commit and Rollback can be changed only from below.
// The one that is lent belongs to a driver of this package, which passes statements
// on to the store's connection and keeps those two to itself.
package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// ErrRolledBack fails an event whose function took its writes back and yet
// reported success. To commit the event, with them or without, would be a guess.
var ErrRolledBack = errors.New("InTx rolled its transaction back and returned nil; return an error, or call Commit before a deferred Rollback")

// Conn is a driver's connection, with a transaction open.
type Conn interface {
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnPrepareContext
}

// Lend runs fn with a *sql.Tx whose statements go to conn. Its Commit only says
// that fn has finished. After an error, the caller must undo what fn has written.
//
// When Lend returns, the Tx is done and its rows and statements are closed.
func Lend(ctx context.Context, conn Conn, fn func(context.Context, *sql.Tx) error) (err error) {
	l := &loan{Conn: conn}
	db := sql.OpenDB(l)
	defer func() { _ = db.Close() }() // closing a loan cannot fail
	// If ctx ended these, database/sql would roll back in fn's name.
	lasting := context.WithoutCancel(ctx)
	c, err := db.Conn(lasting)
	if err != nil {
		return err
	}
	tx, err := c.BeginTx(lasting, nil)
	if err != nil {
		return errors.Join(err, c.Close())
	}
	defer func() {
		// Commit fails if fn has ended tx. Close waits for a goroutine of fn's that is doing so.
		_, _ = tx.Commit(), c.Close()
		if err == nil && l.rolledBack {
			err = ErrRolledBack
		}
	}()
	return fn(ctx, tx)
}

// Under runs fn with the driver's connection under c, for [Lend]. fn must not use c.
func Under(c *sql.Conn, fn func(Conn) error) (err error) {
	// Raw would close the connection on some of fn's errors.
	unusable := c.Raw(func(raw any) error {
		conn, ok := raw.(Conn)
		if !ok {
			return fmt.Errorf("the driver's connection, a %T, takes no contexts", raw)
		}
		err = fn(conn)
		return nil
	})
	if unusable != nil {
		return unusable
	}
	return err
}

// loan is a driver, its one connection and that connection's one transaction.
type loan struct {
	Conn
	rolledBack bool
}

func (l *loan) Driver() driver.Driver                        { return l }
func (l *loan) Open(string) (driver.Conn, error)             { return l, nil }
func (l *loan) Connect(context.Context) (driver.Conn, error) { return l, nil }
func (l *loan) Close() error                                 { return nil }
func (l *loan) Begin() (driver.Tx, error)                    { return l, nil }
func (l *loan) Commit() error                                { return nil }

func (l *loan) Rollback() error {
	l.rolledBack = true
	return nil
}

func (l *loan) Prepare(query string) (driver.Stmt, error) {
	return l.PrepareContext(context.Background(), query)
}

// CheckNamedValue accepts the arguments that the real driver does.
func (l *loan) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := l.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}
