// Package store reads and writes entities: it has all the SQL about them, written
// once for every database, behind typed operations. It decides nothing, and a
// Driver only carries its statements.
package store

import (
	"context"
	"time"
)

// Row is the current row of a result.
type Row interface{ Scan(dest ...any) error }

// Conn runs statements, inside a transaction or each in its own.
type Conn interface {
	// Exec returns the number of rows changed.
	Exec(ctx context.Context, sql string, args ...any) (int64, error)
	// Query streams the result through each, which must not use the Conn.
	Query(ctx context.Context, sql string, args []any, each func(Row) error) error
	// Run runs the sets in order, in one round trip where that matters.
	Run(ctx context.Context, sets ...*Set) error
}

// Driver is one database.
type Driver interface {
	Conn
	Dialect() Dialect
	// InTx runs fn in a read-write transaction with bounded waits.
	InTx(ctx context.Context, fn func(Conn) error) error
	// Commit writes the changes, in as few transactions as it can, and sets the
	// Result of each. It reports the times of each transaction.
	// After an error, those it did not decide are Unknown.
	Commit(ctx context.Context, changes []*Change, report func(Times)) error
	// Lanes is how many calls to Commit can usefully run at once.
	Lanes() int
}

// Times are those of one transaction.
type Times struct {
	// Held is how long it kept its rows locked, and Queued how much of that it
	// waited for other batches that share its handlers' rows.
	Held, Queued time.Duration
}

// Handle is embedded by the public stores. It gives this module their Driver
// without adding to what they export.
type Handle struct{ d Driver }

// NewHandle wraps a driver.
func NewHandle(d Driver) Handle { return Handle{d} }

func (h Handle) driver() Driver { return h.d }

// Store is a public store.
type Store interface{ driver() Driver }

// DriverOf unwraps a public store.
func DriverOf(s Store) Driver { return s.driver() }

// QueryRow scans a result of at most one row into dest, and reports whether
// there was one.
func QueryRow(ctx context.Context, c Conn, sql string, args []any, dest ...any) (found bool, err error) {
	err = c.Query(ctx, sql, args, func(r Row) error {
		found = true
		return r.Scan(dest...)
	})
	return found, err
}
