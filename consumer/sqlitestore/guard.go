package sqlitestore

import (
	"database/sql"
	"errors"
	"sync/atomic"

	"modernc.org/sqlite"
)

// errEnded reports an op that took the whole transaction down with it: by a
// COMMIT or ROLLBACK of its own, or as ON CONFLICT ROLLBACK does.
var errEnded = errors.New("it ended the transaction, which other events share and only the consumer may end")

// guard keeps a handler from committing part of a batch. While it is shut,
// SQLite turns every commit on its connection into a rollback.
type guard struct{ shut, rolledBack atomic.Bool }

func (g *guard) attach(c *sql.Conn) error {
	g.shut.Store(true)
	return setHooks(c, func() int32 {
		if g.shut.Load() {
			return 1
		}
		return 0
	}, func() { g.rolledBack.Store(true) })
}

func setHooks(c *sql.Conn, commit sqlite.CommitHookFn, rollback sqlite.RollbackHookFn) error {
	return c.Raw(func(raw any) error {
		hooks, ok := raw.(sqlite.HookRegisterer)
		if !ok {
			return errors.New("the SQLite driver has no commit hook")
		}
		hooks.RegisterCommitHook(commit)
		hooks.RegisterRollbackHook(rollback)
		return nil
	})
}
