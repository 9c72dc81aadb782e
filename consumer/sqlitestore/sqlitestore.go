// Package sqlitestore keeps a consumer's entities in one SQLite file, with no
// server and no cgo.
//
// SQLite has one writer at a time, so the lock around each commit is the whole
// database. Several processes on one machine may share a file.
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

// ErrSchema reports a file that a newer version of inorder has migrated.
var ErrSchema = store.ErrSchema

// Memory is the path of a store that lasts until it is closed.
const Memory = ":memory:"

const settings = "?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)" +
	"&_pragma=synchronous(FULL)&_pragma=cache_size(-32768)&_pragma=wal_autocheckpoint(8000)"

type handle = store.Handle

// Store is a consumer.Store in SQLite.
type Store struct {
	handle
	d *driver
}

// Open opens the file at path, creating it and its tables as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	if path == "" {
		return nil, errors.New("sqlitestore: the path is empty")
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+settings)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %s: %w", path, err)
	}
	if path == Memory { // each connection would be a database of its own
		db.SetMaxOpenConns(1)
	} else {
		db.SetMaxOpenConns(maxConns)
		db.SetMaxIdleConns(maxConns)
	}
	d := newDriver(db)
	if err := d.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("sqlitestore: open %s: %w", path, err), db.Close())
	}
	return &Store{handle: store.NewHandle(d), d: d}, nil
}

// DB returns the database, for the service's own tables. Its transactions take
// the write lock as they begin, unless they are read-only.
func (s *Store) DB() *sql.DB { return s.d.db }

// Close closes the database.
func (s *Store) Close() error { return s.d.db.Close() }

// InTx stages fn to run inside the transaction that commits the event, for
// read-modify-write and generated queries. Other events share the transaction
// and wait meanwhile, so fn should do nothing but use tx, and must not end it.
// It may run more than once; only one run is committed. An error,
// consumer.Reject or consumer.Hold from it counts as the handler's.
func InTx(w *consumer.Write, fn func(ctx context.Context, tx *sql.Tx) error) { store.StageCall(w, fn) }
