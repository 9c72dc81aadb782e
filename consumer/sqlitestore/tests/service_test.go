package sqlitestore_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
)

func openDB(t *testing.T, driver, name string, conns int) *sql.DB {
	db, err := sql.Open(driver, name)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, db.Close()) })
	db.SetMaxOpenConns(conns)
	return db
}

func TestServicesOwnDBIsUsedAndLeftOpen(t *testing.T) {
	for name, db := range map[string]*sql.DB{
		"file":           openDB(t, "sqlite", filepath.Join(t.TempDir(), "shop.db?_pragma=busy_timeout(5000)"), 0),
		"one connection": openDB(t, "sqlite", filepath.Join(t.TempDir(), "shop.db"), 1),
		"memory":         openDB(t, "sqlite", ":memory:", 1),
	} {
		t.Run(name, func(t *testing.T) {
			s, err := sqlitestore.New(t.Context(), db)
			testenv.Check(t, err)
			_, err = db.ExecContext(t.Context(), "CREATE TABLE effects (key text)")
			testenv.Check(t, err)
			create(t, s, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				sqlitestore.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
					_, err := s.Append(ctx, tx, "news", e.Key, consumer.Message{Type: "created"})
					return err
				})
				return nil
			})
			testenv.Check(t, s.Close())
			want(t, s, crowd, "SELECT count(*) FROM effects")
			want(t, s, crowd, "SELECT count(*) FROM inorder_outbox")
		})
	}
}

// A transaction that took the lock only as it wrote would fail, and be run again.
func TestStoreLocksBeforeItReadsWhateverTheDBDoes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	s, err := sqlitestore.New(t.Context(), openDB(t, "sqlite", path+"?_pragma=busy_timeout(5000)&_txlock=deferred", 0))
	testenv.Check(t, err)
	other := openDB(t, "sqlite", path, 1)
	testenv.Check(t, store.DriverOf(s).InTx(t.Context(), func(store.Conn) error {
		if _, err := other.ExecContext(t.Context(), "CREATE TABLE t (n)"); err == nil || !strings.Contains(err.Error(), "locked") {
			t.Errorf("another writer got %v", err)
		}
		return nil
	}))
}

func TestUnsuitableDBIsRefusedWithWhatToChange(t *testing.T) {
	for advice, db := range map[string]*sql.DB{
		"nil":                nil,
		"modernc.org/sqlite": openDB(t, "mysql", "unix("+t.TempDir()+")/", 0),
		"SetMaxOpenConns(1)": openDB(t, "sqlite", ":memory:", 0),
		"busy_timeout":       openDB(t, "sqlite", filepath.Join(t.TempDir(), "shop.db"), 0),
	} {
		if _, err := sqlitestore.New(t.Context(), db); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want %s in it", err, advice)
		}
	}
}
