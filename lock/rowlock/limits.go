package rowlock

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Limits bound a transaction that holds row locks. The server enforces them,
// so they hold even if the process freezes. Zero means no limit.
type Limits struct {
	// Wait bounds each wait for a lock.
	Wait time.Duration
	// Statement bounds each statement.
	Statement time.Duration
	// Idle bounds each pause between statements; past it the server ends the
	// session, which releases its locks.
	Idle time.Duration
}

// SQL returns a SELECT that applies the limits until the transaction ends. It
// leaves no session state, so it is safe behind PgBouncer.
func (l Limits) SQL() string {
	return fmt.Sprintf("SELECT set_config('lock_timeout', '%d', true), set_config('statement_timeout', '%d', true), "+
		"set_config('idle_in_transaction_session_timeout', '%d', true)", millis(l.Wait), millis(l.Statement), millis(l.Idle))
}

// millis rounds up, because Postgres reads 0 as no limit.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// Contended reports whether Postgres gave up on a statement because of a lock
// or a limit, so that it may succeed if tried again.
func Contended(err error) bool {
	var e *pgconn.PgError
	if !errors.As(err, &e) {
		return false
	}
	switch e.Code {
	case "55P03", // lock not available
		"57014", // cancelled, as a lock timeout is sometimes reported
		"40P01", // deadlock
		"40001": // serialization failure
		return true
	}
	return false
}
