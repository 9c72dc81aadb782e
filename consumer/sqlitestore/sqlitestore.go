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

// Open opens the file at path, creating it and its tables as needed. If it has to
// upgrade them, or to wait for another program's writing, it says so in the default
// logger and goes on until ctx ends.
func Open(ctx context.Context, path string) (*Store, error) {
	if path == "" {
		return nil, errors.New("sqlitestore: the path is empty")
	}
	d, err := newDriver(path)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %s: %w", path, err)
	}
	s := &Store{handle: store.NewHandle(d), d: d}
	d.service.SetMaxOpenConns(1)
	if err := d.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("sqlitestore: open %s: %w", path, err), s.Close())
	}
	if path != Memory { // there, each connection would be a database of its own
		widen(d.service)
		widen(d.own)
	}
	return s, nil
}

// newDriver makes no connection yet.
func newDriver(path string) (*driver, error) {
	name := "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + settings
	service, err := sql.Open("sqlite", name)
	if err != nil {
		return nil, err
	}
	own, err := sql.Open("sqlite", name)
	if err != nil {
		return nil, errors.Join(err, service.Close())
	}
	return &driver{path: path, service: service, own: own, writer: newWriteQueue()}, nil
}

func widen(db *sql.DB) {
	db.SetMaxOpenConns(maxConns)
	db.SetMaxIdleConns(maxConns)
}

// DB returns the database, for the service's own tables. After [Open], its transactions take
// the write lock as they begin, unless they are read-only. A function given to
// [InTx] must use its tx instead, or it waits for itself.
//
// Open gives the store connections of its own. If DB is limited to one, as it is in
// [Memory], the store shares that one.
func (s *Store) DB() *sql.DB { return s.d.service }

// Close closes the database, unless it was given to [New].
func (s *Store) Close() error {
	if s.d.own == s.d.service {
		return nil
	}
	return errors.Join(s.d.own.Close(), s.d.service.Close())
}

// InTx stages fn to run inside the transaction that commits the event, for
// read-modify-write and generated queries. Other events share the transaction
// and wait meanwhile, so fn should do nothing but use tx, and must not change
// a PRAGMA. It may run more than once; only one run is committed. An error,
// consumer.Reject or consumer.Hold from it counts as the handler's.
//
// Nothing that fn does with tx ends the event's transaction. Its Commit only says
// that fn has finished. A Rollback before that fails the event, even if fn returns
// nil. Savepoints work. tx.Stmt does not: prepare statements on tx itself.
func InTx(w *consumer.Write, fn func(ctx context.Context, tx *sql.Tx) error) { store.StageCall(w, fn) }
