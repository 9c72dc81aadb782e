package faults

import (
	"context"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
)

// The databases' own counts are no guide: for a query SQLite's is that of an earlier statement, and MySQL's is 0.
func TestExecOneCountsTheRowsOfAQuery(t *testing.T) {
	t.Parallel()
	const numbers = "WITH numbers AS (SELECT 1 AS n UNION SELECT 2) "
	queries := map[string]string{
		"one":       "SELECT 1",
		"one-with":  numbers + "SELECT n FROM numbers WHERE n = 1",
		"none":      "SELECT 1 WHERE 1 = 0",
		"none-with": numbers + "SELECT n FROM numbers WHERE n = 3",
		"two":       numbers + "SELECT n FROM numbers",
	}
	admintest.EachStore(t, func(t *testing.T, s consumer.Store) {
		shop := admintest.Service{TB: t, Store: s, Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
			"create": func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				w.ExecOne(queries[e.Key])
				return nil
			},
		}}
		for key := range queries {
			want := "rejected"
			if key == "one" || key == "one-with" {
				want = "applied"
			}
			if got := shop.Consume(shop.Records(key, "1:create")...).Machines["order"].Events; got[want] != 1 {
				t.Errorf("%s: got %v, want it %s", queries[key], got, want)
			}
		}
	})
}
