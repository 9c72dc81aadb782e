package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"modernc.org/sqlite"

	"github.com/inorder/inorder/internal/store"
)

// New is [Open] for a database that the service has opened, with modernc.org/sqlite.
// The store uses db's connections, with their settings, and puts the file in WAL mode.
// db stays the caller's to close.
//
// Unless db is limited to one connection it needs a busy timeout. Transactions that
// call [Store.Transition] read before they write, so they are best immediate:
//
//	sql.Open("sqlite", "shop.db?_pragma=busy_timeout(5000)&_txlock=immediate")
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	path, err := vet(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: %w", err)
	}
	d := &driver{path: path, service: db, own: db, writer: newWriteQueue()}
	if err := d.migrate(ctx); err != nil {
		return nil, fmt.Errorf("sqlitestore: open %s: %w", path, err)
	}
	return &Store{handle: store.NewHandle(d), d: d}, nil
}

// vet returns the path of a database that the store can share with its service.
func vet(ctx context.Context, db *sql.DB) (path string, err error) {
	if db == nil {
		return "", errors.New("the *sql.DB is nil")
	}
	if _, ok := db.Driver().(*sqlite.Driver); !ok {
		return "", fmt.Errorf(`the *sql.DB is on the driver %T: open it with sql.Open("sqlite", path) after importing modernc.org/sqlite`, db.Driver())
	}
	var timeout int
	// Unlike a SELECT, these need no lock.
	err = errors.Join(db.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout),
		db.QueryRowContext(ctx, "PRAGMA database_list").Scan(new(int), new(string), &path))
	switch {
	case err != nil, db.Stats().MaxOpenConnections == 1:
	case path == "":
		err = errors.New("each connection to memory is a database of its own: call SetMaxOpenConns(1)")
	case timeout == 0:
		err = errors.New("the service's writes would fail during each commit: add ?_pragma=busy_timeout(5000) to the path")
	}
	return path, err
}
