package mysqlstore_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

// create consumes one event, which stages what fn does.
func create(t *testing.T, s consumer.Store, fn func(*consumer.Write)) {
	t.Helper()
	shop := admintest.Service{TB: t, Store: s, Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
		"create": func(_ context.Context, _ consumer.Event, w *consumer.Write) error { fn(w); return nil },
	}}
	shop.Send("a", "1:create")
}

// Without its turn the event commits all the same, but only after the store has been taken for failing.
func TestTryAfterADeadlockHasItsTurn(t *testing.T) {
	t.Parallel()
	var runs, locks int
	create(t, testenv.MySQLStore(t, testenv.MySQLURL(t)), func(w *consumer.Write) {
		mysqlstore.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
			if runs++; runs == 1 {
				return &mysql.MySQLError{Number: 1213}
			}
			return tx.QueryRowContext(ctx, "SELECT release_all_locks()").Scan(&locks)
		})
	})
	if runs != 2 || locks != 1 {
		t.Errorf("run %d held %d named locks, want the second to hold one", runs, locks)
	}
}
