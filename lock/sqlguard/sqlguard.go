// Package sqlguard makes MySQL, Postgres or SQLite, reached through
// database/sql, refuse the writes of a lock's former owner. It imports no driver.
//
// Set the [Guard] as [lock.Config.Guard], which claims each grant before the
// work reads anything, and write through [Guard.Write] or after [Guard.Check].
// The guard keeps one row for each key in the table inorder_fences.
package sqlguard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/internal/fencing"
)

// Dialect names a kind of database.
type Dialect string

// The supported databases. MySQL includes MariaDB.
const (
	MySQL    Dialect = "mysql"
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

var dialects = map[Dialect]fencing.Dialect{MySQL: fencing.MySQL, Postgres: fencing.Postgres, SQLite: fencing.SQLite}

// Guard is a [lock.Guard] in a SQL database. It is safe for concurrent use.
type Guard struct {
	db      *sql.DB
	dialect fencing.Dialect
}

// New returns a guard in db, which must be the database that the work writes to.
func New(db *sql.DB, dialect Dialect) (*Guard, error) {
	if db == nil {
		return nil, errors.New("sqlguard: the database is nil")
	}
	known, ok := dialects[dialect]
	if !ok {
		return nil, fmt.Errorf("sqlguard: the dialect (%q) must be %s, %s or %s", dialect, MySQL, Postgres, SQLite)
	}
	return &Guard{db, known}, nil
}

// Schema returns the SQL that creates the table, for a migration tool.
func (g *Guard) Schema() string { return g.dialect.Schema }

// Migrate creates the table if it is missing.
func (g *Guard) Migrate(ctx context.Context) error {
	return g.transact(ctx, g.dialect.Isolation, func(tx *sql.Tx) error { return g.dialect.Migrate(ctx, adapter{tx}) })
}

// Claim implements [lock.Guard].
func (g *Guard) Claim(ctx context.Context, fences ...lock.Fence) error {
	return g.transact(ctx, g.dialect.Isolation, func(tx *sql.Tx) error { return g.dialect.Claim(ctx, adapter{tx}, fences) })
}

// Check returns [lock.ErrFenced] if a later owner has claimed any of the
// fences; the caller must then roll back. Otherwise no later owner can claim
// them until tx ends. A fence that was never claimed is an error too.
func (g *Guard) Check(ctx context.Context, tx *sql.Tx, fences ...lock.Fence) error {
	return g.dialect.Check(ctx, adapter{tx}, fences)
}

// Write runs fn in a transaction that has checked the lease's fences, and
// commits if fn returns nil. The transaction has the database's default isolation.
func (g *Guard) Write(ctx context.Context, lease *lock.Lease, fn func(*sql.Tx) error) error {
	return g.transact(ctx, sql.LevelDefault, func(tx *sql.Tx) error {
		if err := g.dialect.CheckFirst(ctx, adapter{tx}, lease.Fences()); err != nil {
			return err
		}
		return fn(tx)
	})
}

func (g *Guard) transact(ctx context.Context, isolation sql.IsolationLevel, fn func(*sql.Tx) error) error {
	tx, err := g.db.BeginTx(ctx, &sql.TxOptions{Isolation: isolation})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type adapter struct{ tx *sql.Tx }

func (a adapter) Exec(ctx context.Context, query string, args ...any) error {
	_, err := a.tx.ExecContext(ctx, query, args...)
	return err
}

func (a adapter) QueryRow(ctx context.Context, query string, args ...any) fencing.Row {
	return a.tx.QueryRowContext(ctx, query, args...)
}
