package sqlitestore

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"modernc.org/sqlite"

	"github.com/inorder/inorder/internal/sqltx"
)

// savepoint is the name of the one that undoes a change.
const savepoint = "inorder"

// errEnded reports an op that took the whole transaction down with it: by a
// COMMIT or ROLLBACK of its own, or as ON CONFLICT ROLLBACK does.
var errEnded = errors.New("it ended the transaction, which other events share and only the consumer may end")

// harmlessPragmas take an argument, and yet change nothing about the connection.
var harmlessPragmas = strings.Fields(`application_id foreign_key_check foreign_key_list incremental_vacuum index_info
	index_list index_xinfo integrity_check optimize quick_check table_info table_list table_xinfo user_version`)

// guard keeps a handler's statements from reaching the other events of a batch,
// or the later ones of its connection.
type guard struct {
	conn *sql.Conn
	// While it is shut, SQLite makes every commit a rollback.
	shut, rolledBack atomic.Bool

	authorizing bool // authorize is registered
	watching    bool // a handler's statements are running
	refused     bool // one of them was not authorized
	savepoints  sqltx.Savepoints
}

// hooks is the driver's connection.
type hooks interface {
	sqlite.HookRegisterer
	sqlite.AuthorizerRegisterer
}

func (g *guard) withHooks(fn func(hooks) error) error {
	return g.conn.Raw(func(raw any) error {
		h, ok := raw.(hooks)
		if !ok {
			return errors.New("the SQLite driver has no hooks")
		}
		return fn(h)
	})
}

func (g *guard) attach() error {
	g.shut.Store(true)
	return g.withHooks(func(h hooks) error {
		h.RegisterCommitHook(func() int32 {
			if g.shut.Load() {
				return 1
			}
			return 0
		})
		h.RegisterRollbackHook(func() { g.rolledBack.Store(true) })
		return nil
	})
}

func (g *guard) detach() error {
	return g.withHooks(func(h hooks) error {
		h.RegisterCommitHook(nil)
		h.RegisterRollbackHook(nil)
		if !g.authorizing {
			return nil
		}
		return h.RegisterAuthorizer(nil)
	})
}

// watch runs a handler's statements.
func (g *guard) watch(run func() error) error {
	if !g.authorizing {
		if err := g.withHooks(func(h hooks) error { return h.RegisterAuthorizer(g.authorize) }); err != nil {
			return err
		}
	}
	g.authorizing, g.watching, g.refused, g.savepoints = true, true, false, nil
	err := run()
	if g.watching = false; err != nil && g.refused {
		return fmt.Errorf("events share a connection, so a handler may not set a PRAGMA, ATTACH, DETACH or use a savepoint that is not its own: %w", err)
	}
	return err
}

// authorize is asked about each part of a statement as SQLite compiles it.
func (g *guard) authorize(action sqlite.AuthorizerActionCode, first, second, _, _ string) sqlite.AuthorizerReturnCode {
	if !g.watching || g.allows(action, strings.ToLower(first), strings.ToLower(second)) {
		return sqlite.AuthorizerOK
	}
	g.refused = true
	return sqlite.AuthorizerDeny
}

func (g *guard) allows(action sqlite.AuthorizerActionCode, first, second string) bool {
	switch action {
	case sqlite.AuthAttach, sqlite.AuthDetach:
		return false
	case sqlite.AuthPragma:
		return second == "" || slices.Contains(harmlessPragmas, first)
	case sqlite.AuthSavepoint:
		return second != savepoint && g.ownsSavepoint(first, second)
	}
	return true
}

// ownsSavepoint follows a handler's savepoints as SQLite does.
func (g *guard) ownsSavepoint(verb, name string) bool {
	switch verb {
	case "begin":
		g.savepoints.Begin(name)
		return true
	case "release":
		return g.savepoints.Release(name)
	}
	return g.savepoints.RollBackTo(name)
}
