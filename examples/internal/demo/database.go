package demo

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

// Database holds a service's own tables and the consumer's.
type Database struct {
	*sql.DB
	Store consumer.Store
	File  string // for SQLite
	close func()
}

// OpenDatabase opens and migrates Postgres or, without a URL, a new SQLite file.
func OpenDatabase(ctx context.Context, postgresURL string) (*Database, error) {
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
	return &Database{DB: db, Store: store, close: func() { _ = db.Close(); pool.Close() }}, nil
}

// openSQLite opens a file that is removed on closing.
func openSQLite(ctx context.Context) (*Database, error) {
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
	return &Database{DB: store.DB(), Store: store, File: file, close: func() { _ = store.Close(); _ = os.RemoveAll(dir) }}, nil
}

// Close closes the connections.
func (db *Database) Close() { db.close() }
