package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
)

// callError is the failure of a staged call.
type callError struct {
	error
	owner *store.Change
	// spoiled says that it ran out of time or left rows open.
	spoiled bool
}

func (e *callError) Unwrap() error { return e.error }

func (b *batch) call(ctx context.Context, a action) error {
	limit := 2 * sharedLimit
	if b.alone {
		limit = aloneLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := a.call(ctx, sharedTx{b.tx})
	switch {
	case err != nil:
	case b.conn.PgConn().IsBusy():
		err = errors.New("InTx left rows open")
	case b.conn.PgConn().TxStatus() != 'T':
		err = errors.New("InTx returned nil after its transaction failed or ended")
	default:
		return nil
	}
	return &callError{error: err, owner: a.owner, spoiled: ctx.Err() != nil || b.conn.PgConn().IsBusy()}
}

// sharedTx is a transaction that other events are part of.
type sharedTx struct{ pgx.Tx }

var errSharedTx = errors.New("pgstore: the consumer ends this transaction; return from InTx instead")

func (sharedTx) Commit(context.Context) error   { return errSharedTx }
func (sharedTx) Rollback(context.Context) error { return errSharedTx }

// allowed replaces SQL that would end the transaction with SQL that fails, which
// every method then reports in its own way.
func allowed(sql string) string {
	if store.CheckStatement(sql) != nil {
		return "DO $$ BEGIN RAISE 'a statement in InTx is empty, or would begin or end a transaction'; END $$"
	}
	return sql
}

func (tx sharedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return tx.Tx.Exec(ctx, allowed(sql), args...)
}

func (tx sharedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return tx.Tx.Query(ctx, allowed(sql), args...)
}

func (tx sharedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return tx.Tx.QueryRow(ctx, allowed(sql), args...)
}

func (tx sharedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	for _, q := range b.QueuedQueries {
		q.SQL = allowed(q.SQL)
	}
	return tx.Tx.SendBatch(ctx, b)
}
