package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/inorder/inorder/consumer/sqlitestore"
)

var emptySQLite = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "inorder-sqlite-")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "empty.db")
	s, err := sqlitestore.Open(context.Background(), path)
	if err == nil {
		err = s.Close()
	}
	file, readErr := os.ReadFile(path)
	return file, errors.Join(err, readErr, os.RemoveAll(dir))
})

// SQLiteFile returns the path of a store that has its tables and nothing else. It is a copy,
// since under the race detector making them takes longer than most tests.
func SQLiteFile(tb testing.TB, name string) string {
	tb.Helper()
	file, err := emptySQLite()
	Check(tb, err)
	path := filepath.Join(tb.TempDir(), name)
	Check(tb, os.WriteFile(path, file, 0o600))
	return path
}
