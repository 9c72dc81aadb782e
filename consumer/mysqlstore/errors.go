package mysqlstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/inorder/inorder/internal/store"
)

// The server's numbers for errors.
const (
	codeDuplicate = 1062
	codeNoTable   = 1146
	codeLockWait  = 1205
	codeDeadlock  = 1213
)

// number is 0 unless err came from the server.
func number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

func contended(err error) bool { return number(err) == codeLockWait || number(err) == codeDeadlock }

// readOnly reports a server that is no longer the primary, or not yet.
func readOnly(err error) bool { return slices.Contains([]uint16{1290, 1792, 1836}, number(err)) }

// transient reports whether an error says more about the database's condition than about
// the statement that met it: a full disk, a lack of memory, a shutdown or an interruption.
func transient(err error) bool {
	return contended(err) || readOnly(err) || errors.Is(err, errSlow) || errors.Is(err, context.DeadlineExceeded) ||
		slices.Contains([]uint16{1021, 1030, 1037, 1041, 1053, 1114, 1206, 1317, 1461, 1927, 1969, 3024, 3572}, number(err))
}

// stateError has the SQLSTATE by which package store knows an error.
type stateError struct {
	error
	state string
}

func (e stateError) Unwrap() error    { return e.error }
func (e stateError) SQLState() string { return e.state }

// Is has a consumer that is starting wait for a lock, rather than give up.
func (e stateError) Is(target error) bool { return target == store.ErrLocked && contended(e.error) }

func withState(err error) error {
	switch number(err) {
	case codeDuplicate:
		return stateError{err, "23505"}
	case codeDeadlock:
		return stateError{err, "40P01"}
	case codeLockWait:
		return stateError{err, "55P03"}
	case codeNoTable:
		return stateError{err, "42P01"}
	}
	return err
}
