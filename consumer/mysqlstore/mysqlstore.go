// Package mysqlstore keeps a consumer's entities in MySQL or MariaDB, in the
// service's own database, so that a handler's writes commit with its event.
//
// It takes any *sql.DB of github.com/go-sql-driver/mysql, whatever its isolation
// level, character set or SQL mode, and leaves its connections as it found them.
// Handlers write their parameters as ?, and only to InnoDB tables.
package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

// ErrSchema reports tables that are missing, or of another version.
var ErrSchema = store.ErrSchema

type handle = store.Handle

// Store is a consumer.Store in MySQL or MariaDB.
type Store struct {
	handle
	d *driver
}

// New checks that the database is reachable, fit for a store and migrated; it changes
// nothing. db stays the caller's to close; [OpenDB] makes one from a URL.
//
// Set its limits first. A consumer uses up to all but one of its connections, or eight if
// there is no limit, and is slow if it may keep fewer idle than it uses.
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	d, err := connect(ctx, db)
	if err == nil {
		err = errors.Join(store.CheckSchema(ctx, d), d.checkOwnTables(ctx))
	}
	if err != nil {
		return nil, fmt.Errorf("mysqlstore: %w", err)
	}
	return &Store{handle: store.NewHandle(d), d: d}, nil
}

// Migrate creates the tables. It is safe to repeat, also after it was interrupted,
// and to run from several processes at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	d, err := connect(ctx, db)
	if err == nil {
		err = d.migrate(ctx)
	}
	if err != nil {
		return fmt.Errorf("mysqlstore: %w", err)
	}
	return nil
}

// Migrations returns the SQL of each version in order, for another migration tool.
// A script that was interrupted can be run again.
func Migrations() []string { return []string{strings.Join(mysqltext.Schema(), ";\n\n") + ";\n"} }

// DB returns the database that the store was made with.
func (s *Store) DB() *sql.DB { return s.d.db }

// InTx stages fn to run inside the transaction that commits the event, for
// read-modify-write and generated queries. Other events share the transaction
// and wait meanwhile, so fn should do nothing but use tx. It may run more than
// once; only one run is committed. An error, consumer.Reject or consumer.Hold
// from it counts as the handler's.
//
// Nothing that fn does with tx ends the event's transaction. Its Commit only says
// that fn has finished. A Rollback before that fails the event, as do DDL and SET.
// Savepoints work. tx.Stmt does not: prepare statements on tx itself.
func InTx(w *consumer.Write, fn func(ctx context.Context, tx *sql.Tx) error) {
	store.StageCall(w, func(ctx context.Context, l lent) error { return fn(ctx, l.tx) })
}
