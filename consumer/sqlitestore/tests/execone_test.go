package sqlitestore_test

import (
	"context"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestExecOneCountsAWriteHoweverItEnds(t *testing.T) {
	s := admintest.SQLite(t)
	_, err := s.DB().ExecContext(t.Context(), "CREATE TABLE stock (id integer, n integer); INSERT INTO stock VALUES (1, 0), (2, 0)")
	testenv.Check(t, err)
	var statement string
	var rows int
	shop := admintest.Service{TB: t, Store: s, Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
		"create": func(_ context.Context, _ consumer.Event, w *consumer.Write) error {
			w.ExecOne(statement, rows)
			return nil
		},
	}}
	endings := []string{"", "; -- done", " RETURNING n", " RETURNING n; -- done"}
	for _, ending := range endings {
		statement = "UPDATE stock SET n = n + 1 WHERE id <= $1" + ending
		for rows = 0; rows < 3; rows++ {
			records := shop.Records(ending+string(rune('0'+rows)), "1:create")
			if got := shop.Consume(records...).Machines["order"].Events; got["parked"] > 0 || (got["applied"] == 1) != (rows == 1) {
				t.Errorf("%q on %d rows: got %v", statement, rows, got)
			}
		}
	}
	var sum int
	if testenv.Check(t, s.DB().QueryRowContext(t.Context(), "SELECT sum(n) FROM stock").Scan(&sum)); sum != len(endings) {
		t.Errorf("%d updates took effect, want %d", sum, len(endings))
	}
}
