package main

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
)

// inorderSQL is inorder on a *sql.DB, and overPgx the share of its rate on pgx that it must reach.
const inorderSQL = "inorder-sql"

var overPgx = map[string]target{"insert": {0.85, 0.95}}

// sqlStore leaves the DB as a careless service would: with no connection open, and
// room for only two that are idle.
func (c *child) sqlStore(ctx context.Context) (consumer.Store, error) {
	db := stdlib.OpenDB(*c.pool.Config().ConnConfig)
	db.SetMaxOpenConns(c.Pool)
	return pgstore.NewSQL(ctx, db)
}

func stageSQL(w *consumer.Write, kind write, e event, attempt int) {
	if kind != foldBalance {
		stage(w, kind, e, attempt)
		return
	}
	key, amount := e.Key, e.Amount
	pgstore.InSQLTx(w, func(ctx context.Context, tx *sql.Tx) error {
		var balance int64
		if err := tx.QueryRowContext(ctx, readBalance, key).Scan(&balance); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, writeBalance, key, fold(balance, amount))
		return err
	})
}
