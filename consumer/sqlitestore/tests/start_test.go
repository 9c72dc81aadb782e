package sqlitestore_test

import (
	"database/sql"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

// The other program writes for longer than Run waits for a store that is down.
func TestRunWaitsForAnotherWriterAndSaysWhy(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.db")
	s := open(t, path)
	other, err := sql.Open("sqlite", path+"?_txlock=immediate")
	testenv.Check(t, err)
	defer other.Close()
	tx, err := other.BeginTx(t.Context(), nil)
	testenv.Check(t, err)
	machine := admintest.Orders()
	machine.Topics = []string{"orders"}
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{machine}, Store: s,
		Source: &feed.Source{Topic: "orders", Next: func() (stream.Record, error) { return stream.Record{}, io.EOF }},
		Logger: slog.New(slog.NewTextHandler(logFunc(func(line string) {
			if strings.Contains(line, "trying again") && strings.Contains(line, "another program") {
				_ = tx.Commit() // it fails the second time
			}
		}), nil)),
	})
	testenv.Check(t, err)
	testenv.Check(t, c.Run(t.Context()))
	want(t, s, 1, "SELECT count(*) FROM inorder_bindings")
}
