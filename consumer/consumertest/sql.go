package consumertest

import (
	"database/sql"

	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
)

// onSQL is a store with a *sql.DB. A test's SQL goes straight to that, since the
// store's own way in may translate it.
type onSQL interface{ DB() *sql.DB }

// Exec runs a statement in the store, as to create the handlers' tables.
func (h *Harness) Exec(sql string, args ...any) {
	h.tb.Helper()
	var err error
	if s, ok := h.store.(onSQL); ok {
		_, err = s.DB().ExecContext(h.tb.Context(), sql, args...)
	} else {
		_, err = h.driver().Exec(h.tb.Context(), sql, args...)
	}
	h.check(err)
}

// Value returns the one value that a query of the harness's store gives.
func Value[T any](h *Harness, sql string, args ...any) (value T) {
	h.tb.Helper()
	rows := 0
	h.check(h.query(sql, args, func(r store.Row) error {
		rows++
		return r.Scan(&value)
	}))
	if rows != 1 {
		h.tb.Fatalf("consumertest: %q gave %d rows, not one", sql, rows)
	}
	return value
}

func (h *Harness) query(sql string, args []any, each func(store.Row) error) error {
	s, ok := h.store.(onSQL)
	if !ok {
		return h.driver().Query(h.tb.Context(), sql, args, each)
	}
	rows, err := s.DB().QueryContext(h.tb.Context(), sql, args...)
	if err != nil {
		return err
	}
	return sqltx.EachRow(rows, each)
}
