package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/lock/rowlock"
)

const (
	codeUnique    = "23505"
	codeForbidden = "42501"
	codeReadOnly  = "25006"
)

// sharesRows tells a wait for a row from other waits by its context, which names
// the row. Going serial for no reason would make slow statements queue.
func sharesRows(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (lockTimeout(err) && e.Where != "" || e.Code == "40P01")
}

func lockTimeout(err error) bool { return sqlState(err) == "55P03" }

// transient reports whether an error says more about the database's condition
// than about the statement that met it.
func transient(err error) bool {
	if sqlState(err) == codeReadOnly {
		return true
	}
	class := errorClass(err)
	return rowlock.Contended(err) || errors.Is(err, context.DeadlineExceeded) ||
		class == "08" || class == "53" || class == "57" || class == "58"
}

func errorClass(err error) string {
	if code := sqlState(err); len(code) == 5 {
		return code[:2]
	}
	return ""
}

// sqlState is empty unless err came from the server.
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
