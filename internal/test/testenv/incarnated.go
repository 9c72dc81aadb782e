package testenv

import (
	"context"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/store"
)

// Incarnated is a connection to SQLite that tells an incarnation, as Postgres does.
type Incarnated struct {
	store.Conn
	Incarnation func() int64
}

var echo = store.NewStatement("n", "SELECT @n")

// Run answers the set that asks for it, and passes the others on.
func (c Incarnated) Run(ctx context.Context, sets ...*store.Set) error {
	if i := slices.IndexFunc(sets, func(s *store.Set) bool { return strings.Contains(s.SQL, "pg_postmaster_start_time") }); i >= 0 {
		own := echo.Set(1).Int(c.Incarnation())
		own.Each, sets = sets[i].Each, slices.Clone(sets)
		sets[i] = own
	}
	return c.Conn.Run(ctx, sets...)
}
