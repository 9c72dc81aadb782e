package consumertest_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/consumertest/mysqltest"
	"github.com/inorder/inorder/consumer/consumertest/pgtest"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/test/testenv"
)

const insertReceipt = "INSERT INTO receipts VALUES ('o')"

func viaSQL(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, insertReceipt)
	return err
}

func viaPgx(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, insertReceipt)
	return err
}

// twice uses two harnesses at once, as parallel tests would.
func twice(t *testing.T, load func() *consumertest.Harness, stage func(*consumer.Write)) {
	for _, h := range []*consumertest.Harness{load(), load()} {
		h.Exec("CREATE TABLE receipts (order_id text)")
		h.Handle("order", "pay", func(_ context.Context, _ consumer.Event, w *consumer.Write) error {
			stage(w)
			return nil
		})
		h.Send(consumertest.Events("o", "create", "pay")...)
		equal(t, h.State("o"), "paid")
		equal(t, consumertest.Value[int](h, "SELECT count(*) FROM receipts"), 1)
	}
}

func TestInTxOnAStoreOfItsOwn(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		twice(t, func() *consumertest.Harness { return consumertest.Load(t, file) },
			func(w *consumer.Write) { sqlitestore.InTx(w, viaSQL) })
	})
	t.Run("pgx", func(t *testing.T) {
		url := testenv.PostgresURL(t)
		twice(t, func() *consumertest.Harness { return consumertest.LoadOn(t, file, pgtest.Store(t, url)) },
			func(w *consumer.Write) { pgstore.InTx(w, viaPgx) })
	})
	t.Run("postgres-sql", func(t *testing.T) {
		url := testenv.PostgresURL(t)
		twice(t, func() *consumertest.Harness { return consumertest.LoadOn(t, file, pgtest.SQLStore(t, url)) },
			func(w *consumer.Write) { pgstore.InSQLTx(w, viaSQL) })
	})
	t.Run("mysql", func(t *testing.T) {
		url := testenv.MySQLURL(t)
		twice(t, func() *consumertest.Harness { return consumertest.LoadOn(t, file, mysqltest.Store(t, url)) },
			func(w *consumer.Write) { mysqlstore.InTx(w, viaSQL) })
	})
}

func TestPostgresDatabaseEndsWithItsTest(t *testing.T) {
	url := testenv.PostgresURL(t)
	var name string
	t.Run("a test", func(t *testing.T) {
		testenv.Check(t, pgtest.Store(t, url).Pool().QueryRow(t.Context(), "SELECT current_database()").Scan(&name))
	})
	conn, err := pgx.Connect(t.Context(), url)
	testenv.Check(t, err)
	defer conn.Close(t.Context())
	var left int
	testenv.Check(t, conn.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM pg_database WHERE datname = $1) +
		(SELECT count(*) FROM pg_tables WHERE schemaname = 'public')`, name).Scan(&left))
	equal(t, left, 0)
}
