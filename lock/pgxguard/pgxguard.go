// Package pgxguard makes Postgres, reached through pgx, refuse the writes of a
// lock's former owner.
//
// Set the [Guard] as [lock.Config.Guard], which claims each grant before the
// work reads anything, and write through [Guard.Write] or after [Guard.Check].
// The guard keeps one row for each key in the table inorder_fences.
package pgxguard

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/internal/fencing"
)

// DB starts transactions, as a pgxpool.Pool does.
type DB interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Guard is a [lock.Guard] in Postgres. It is safe for concurrent use if its DB is.
type Guard struct{ db DB }

// New returns a guard in db, which must be the database that the work writes to.
func New(db DB) (*Guard, error) {
	if db == nil {
		return nil, errors.New("pgxguard: the database is nil")
	}
	return &Guard{db}, nil
}

// Schema returns the SQL that creates the table, for a migration tool.
func (*Guard) Schema() string { return fencing.Postgres.Schema }

// Migrate creates the table if it is missing.
func (g *Guard) Migrate(ctx context.Context) error {
	return pgx.BeginTxFunc(ctx, g.db, readCommitted, func(tx pgx.Tx) error { return fencing.Postgres.Migrate(ctx, adapter{tx}) })
}

// Claim implements [lock.Guard].
func (g *Guard) Claim(ctx context.Context, fences ...lock.Fence) error {
	return pgx.BeginTxFunc(ctx, g.db, readCommitted, func(tx pgx.Tx) error { return fencing.Postgres.Claim(ctx, adapter{tx}, fences) })
}

// Check returns [lock.ErrFenced] if a later owner has claimed any of the
// fences; the caller must then roll back. Otherwise no later owner can claim
// them until tx ends. A fence that was never claimed is an error too.
func (*Guard) Check(ctx context.Context, tx pgx.Tx, fences ...lock.Fence) error {
	return fencing.Postgres.Check(ctx, adapter{tx}, fences)
}

// Write runs fn in a transaction that has checked the lease's fences, and
// commits if fn returns nil. The transaction has the database's default isolation.
func (g *Guard) Write(ctx context.Context, lease *lock.Lease, fn func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, g.db, pgx.TxOptions{}, func(tx pgx.Tx) error {
		if err := fencing.Postgres.CheckFirst(ctx, adapter{tx}, lease.Fences()); err != nil {
			return err
		}
		return fn(tx)
	})
}

var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

type adapter struct{ tx pgx.Tx }

func (a adapter) Exec(ctx context.Context, query string, args ...any) error {
	_, err := a.tx.Exec(ctx, query, args...)
	return err
}

func (a adapter) QueryRow(ctx context.Context, query string, args ...any) fencing.Row {
	return a.tx.QueryRow(ctx, query, args...)
}
