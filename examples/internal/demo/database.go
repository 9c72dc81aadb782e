package main

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
)

// database holds the service's own table and the consumer's.
type database struct {
	*sql.DB
	store consumer.Store
	file  string // for SQLite
	close func()
}

func openDatabase(ctx context.Context, postgresURL string) (*database, error) {
	if postgresURL == "" {
		return openSQLite(ctx)
	}
	pool, err := pgxpool.New(ctx, postgresURL)
	if err != nil {
		return nil, err
	}
	var store *pgstore.Store
	if err = pgstore.Migrate(ctx, pool); err == nil {
		store, err = pgstore.New(ctx, pool)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	db := stdlib.OpenDBFromPool(pool)
	return &database{DB: db, store: store, close: func() { _ = db.Close(); pool.Close() }}, nil
}

// openSQLite opens a file that is removed on closing.
func openSQLite(ctx context.Context) (*database, error) {
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "orders.db")
	store, err := sqlitestore.Open(ctx, file)
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return &database{DB: store.DB(), store: store, file: file, close: func() { _ = store.Close(); _ = os.RemoveAll(dir) }}, nil
}
