package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

// tableWidths has each of a store's tables, with the number of its columns.
func tableWidths(t *testing.T, d store.Driver) map[string]int {
	widths := map[string]int{}
	const standard = "SELECT table_name, count(*) FROM information_schema.columns WHERE table_name LIKE 'inorder%' "
	testenv.Check(t, d.Query(t.Context(), map[store.Dialect]string{
		store.SQLite:   "SELECT t.name, count(*) FROM sqlite_schema AS t, pragma_table_info(t.name) WHERE t.type = 'table' AND t.name LIKE 'inorder%' ",
		store.Postgres: standard,
		store.MySQL:    standard + "AND table_schema = DATABASE() ",
	}[d.Dialect()]+"GROUP BY 1", nil, func(r store.Row) error {
		var name string
		var n int
		err := r.Scan(&name, &n)
		widths[name] = n
		return err
	}))
	return widths
}

// tablesWith returns those of the store's tables that have a text anywhere.
func (s *shop) tablesWith(text string) (found []string) {
	d := store.DriverOf(s.Store)
	for table, columns := range tableWidths(s.t, d) {
		row, dest := make([]any, columns), make([]any, columns)
		for i := range row {
			dest[i] = &row[i]
		}
		has := false
		testenv.Check(s.t, d.Query(s.ctx, "SELECT * FROM "+table, nil, func(r store.Row) error {
			err := r.Scan(dest...)
			has = has || strings.Contains(fmt.Sprintf("%s", row), text)
			return err
		}))
		if has {
			found = append(found, strings.TrimPrefix(table, "inorder_"))
		}
	}
	slices.Sort(found)
	return found
}

func TestForgottenKeyIsInNoTableAlsoOnceSentAgain(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		const key, secret = "ann@example.org", "lives at number 12"
		s.Handlers["create"] = func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			w.SetData(e.Payload)
			w.Emit("customers", e.Key, consumer.Message{Type: "created", Payload: e.Payload})
			return nil
		}
		records := []stream.Record{s.Record(key, "1", "create", secret), s.Record(key, "2", "ship", secret), s.Record(key, "x", "pay", secret),
			s.Record(key, "5", "pay", secret), s.Record(key, "9", "pay", secret)}
		s.Consume(append(s.Records("bob", "1:create"), records...)...)
		must(s.Skip(s.ctx, admin.Request{Key: key, Reason: key + " called"}))
		s.Consume()
		equal(t, "tables", s.tablesWith(key), []string{"entities", "malformed", "numbers", "outbox", "parked", "rejected", "repairs", "skips", "violations", "waits"})

		_, err := s.Forget(s.ctx, key, admin.ForgetOptions{Hook: func(_ context.Context, _ string, w *consumer.Write) error {
			w.Exec("DELETE FROM no_such_table")
			return nil
		}})
		if err == nil || must(s.Explain(s.ctx, key, admin.ExplainOptions{})).Parked != 1 {
			t.Fatalf("a hook's statement that fails must undo all: %v", err)
		}
		f := must(s.Forget(s.ctx, key, admin.ForgetOptions{Reason: "asked by " + key}))
		equal(t, "removed", f.Stored, admin.Stored{Entities: 1, Parked: 1, Rejected: 1, Malformed: 1, Violations: 3, Repairs: 1})
		equal(t, "the outbox is named", strings.Contains(strings.Join(f.OutOfReach, " "), "1 unpublished message"), true)
		equal(t, "tables", s.tablesWith(key), []string{"outbox"})

		d := store.DriverOf(s.Store)
		must(d.Exec(s.ctx, "DELETE FROM inorder_outbox")) // as a relay would
		equal(t, "sent again", s.Consume(records...).Machines[s.Machine.Name].Events["forgotten"], int64(len(records)))
		must(s.Import(s.ctx, func(yield func(admin.ImportRow, error) bool) { yield(admin.ImportRow{Key: key, State: "paid"}, nil) }))
		equal(t, "tables", append(s.tablesWith(key), s.tablesWith(secret)...), nil)
		equal(t, "another key's", s.tablesWith("bob"), []string{"entities", "numbers"})

		// A message that says so goes on with the key's numbers.
		must(s.Forget(s.ctx, key, admin.ForgetOptions{Hook: func(_ context.Context, key string, w *consumer.Write) error {
			w.Emit("customers", key, consumer.Message{Type: "forgotten"})
			return nil
		}}))
		var seq int64
		must(store.QueryRow(s.ctx, d, "SELECT seq FROM inorder_outbox", nil, &seq))
		equal(t, "its number", seq, 2)
		if _, err := s.Forget(s.ctx, "anne", admin.ForgetOptions{}); !errors.Is(err, admin.ErrNotFound) {
			t.Errorf("a wrong key: %v", err)
		}
	})
}
