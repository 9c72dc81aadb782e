package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
)

// A call can reach the connection itself. A COMMIT must first run the query of a
// cursor WITH HOLD, so none succeeds while this one is open. And closing it fails
// in any transaction but the one that opened it.
const (
	blockCommitSQL = `DECLARE "inorder guard" NO SCROLL CURSOR WITH HOLD FOR
		SELECT inorder_require(false, '2D000', 'only the consumer may end this transaction')`
	allowCommitSQL = `CLOSE "inorder guard"`
)

var (
	errEnded      = errors.New("InTx ended the transaction, which only the consumer may do")
	errSharedTx   = errors.New("pgstore: the consumer ends this transaction; return from InTx instead")
	errNeedsOwnTx = errors.New("pgstore: InTx will be run again, in a transaction of its own")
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
	err := a.call(ctx, &callTx{Tx: b.tx, batch: b, owner: a.owner})
	switch conn := b.conn.PgConn(); {
	case !b.ownTx && b.reach[a.owner] > reachesItself:
		err = errNeedsOwnTx
	case err != nil:
	case conn.IsBusy():
		err = errors.New("InTx left rows open")
	case conn.TxStatus() == 'I':
		err = errEnded
	case conn.TxStatus() != 'T':
		err = errors.New("InTx returned nil after its transaction failed")
	default:
		return nil
	}
	return &callError{error: err, owner: a.owner, spoiled: ctx.Err() != nil || b.conn.PgConn().IsBusy()}
}

// callTx is the transaction as a call gets it, or a savepoint that it began.
type callTx struct {
	pgx.Tx
	batch  *batch
	owner  *store.Change
	nested bool
}

// permit notes how far the call reaches, and fails if other events are in reach.
func (tx *callTx) permit(r reach) error {
	switch b := tx.batch; {
	case r == endsTransaction:
		return errEndsTransaction
	case b.conn.PgConn().TxStatus() == 'I':
		return errEnded
	case r > reachesItself:
		if b.reach[tx.owner] = max(b.reach[tx.owner], r); !b.ownTx {
			return errNeedsOwnTx
		}
	}
	return nil
}

func (tx *callTx) reachOf(sql string) reach {
	if store.CheckStatement(sql) != nil {
		return endsTransaction
	}
	return tx.batch.encoder.setters.reachOf(sql)
}

// allowed replaces SQL that must not run with SQL that fails, which every method
// then reports in its own way.
func (tx *callTx) allowed(sql string) string {
	if err := tx.permit(tx.reachOf(sql)); err != nil {
		return "DO $$ BEGIN RAISE $message$" + err.Error() + "$message$; END $$"
	}
	return sql
}

// Conn cannot tell what the connection will be used for.
func (tx *callTx) Conn() *pgx.Conn {
	tx.batch.reach[tx.owner] = reachesSession
	return tx.Tx.Conn()
}

func (tx *callTx) Begin(ctx context.Context) (pgx.Tx, error) {
	nested, err := tx.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &callTx{Tx: nested, batch: tx.batch, owner: tx.owner, nested: true}, nil
}

func (tx *callTx) Commit(ctx context.Context) error {
	if !tx.nested {
		return errSharedTx
	}
	return tx.Tx.Commit(ctx)
}

func (tx *callTx) Rollback(ctx context.Context) error {
	if !tx.nested {
		return errSharedTx
	}
	return tx.Tx.Rollback(ctx)
}

func (tx *callTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := tx.permit(tx.batch.encoder.setters.reachOf(sql)); err != nil {
		return nil, err
	}
	return tx.Tx.Prepare(ctx, name, sql)
}

func (tx *callTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := tx.permit(tx.batch.encoder.setters.reachOf(table.Sanitize())); err != nil {
		return 0, err
	}
	return tx.Tx.CopyFrom(ctx, table, columns, rows)
}

func (tx *callTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return tx.Tx.Exec(ctx, tx.allowed(sql), args...)
}

func (tx *callTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return tx.Tx.Query(ctx, tx.allowed(sql), args...)
}

func (tx *callTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return tx.Tx.QueryRow(ctx, tx.allowed(sql), args...)
}

func (tx *callTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	checked := &pgx.Batch{} // b may be sent again, when the call is
	for _, q := range b.QueuedQueries {
		checked.Queue(tx.allowed(q.SQL), q.Arguments...).Fn = q.Fn
	}
	return tx.Tx.SendBatch(ctx, checked)
}
