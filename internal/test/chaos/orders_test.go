package main

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestOrderCheckerNoticesEachKind(t *testing.T) {
	t.Parallel()
	db := emptyTables(t)

	// Order 0 lacks its last part, and expires. Order 1 is paid.
	w, sendings, sent := newWorkload(1, 4*lifeLength), map[orderEvent]sending{}, time.Unix(1e9, 0)
	for n := range w.orders() {
		o, events := orderModel{state: "new"}, w.eventsOf(n)
		write := func(e orderEvent, kind string) {
			s, total := o.step(kind, e.seq, w.amount(e))
			o.state, o.total = s.to, total
			_, err := db.Exec(t.Context(), insertOrderRow, n, e.source, e.seq, kind, s.from, s.to, s.rejected, total, sent.Add(timeToPay))
			testenv.Check(t, err)
		}
		for _, e := range events {
			if sendings[e] = (sending{sent, sent}); e.kind() != "ship" {
				write(e, e.kind())
			}
		}
		if n == 0 {
			write(orderEvent{event: event{n, -1}}, "expire")
		}
		write(events[1], "ship")
	}
	_, err := db.Exec(t.Context(), "CREATE TABLE sound AS SELECT * FROM orders")
	testenv.Check(t, err)
	for damage, want := range map[string]counts{
		"SELECT": {},
		"DELETE FROM orders WHERE entity = 1 AND kind = 'ship'":                                  {stuck: 1},
		"DELETE FROM orders WHERE entity = 1 AND kind = 'create'":                                {lost: 1, illegal: 1},
		"INSERT INTO orders SELECT * FROM orders WHERE kind = 'expire'":                          {repeated: 1},
		"INSERT INTO orders SELECT * FROM orders WHERE entity = 1 AND kind = 'ship'":             {repeated: 1},
		"UPDATE orders SET total = total + 1 WHERE entity = 1 AND kind = 'ship'":                 {illegal: 1},
		"UPDATE orders SET due = due - interval '1 ms'":                                          {reordered: 1},
		"UPDATE orders SET rejected = true, to_state = 'new' WHERE entity = 1 AND kind = 'ship'": {illegal: 1, stuck: 1},
		// It expires before a part that was sent in time.
		`UPDATE orders SET id = DEFAULT, from_state = 'expired', to_state = 'expired', rejected = true WHERE entity = 0 AND seq = 2;
			UPDATE orders SET total = (SELECT total FROM orders WHERE entity = 0 AND kind = 'pay' AND seq = 1) WHERE entity = 0 AND seq <> 1`: {reordered: 1},
	} {
		_, err := db.Exec(t.Context(), "TRUNCATE orders; INSERT INTO orders SELECT * FROM sound; "+damage)
		testenv.Check(t, err)
		got, err := checkOrders(t.Context(), stdlib.OpenDBFromPool(db), w, sendings)
		testenv.Check(t, err)
		if got != want {
			t.Errorf("after %q: got %v, want %v", damage, got, want)
		}
	}
}
