package main

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestLedgerAndTicketCheckersNoticeEachKind(t *testing.T) {
	t.Parallel()
	pool := emptyTables(t)
	_, err := pool.Exec(t.Context(), "CREATE TABLE unerased (LIKE ledger INCLUDING DEFAULTS)")
	testenv.Check(t, err)

	// Of 20 orders, 1, 6, 11 and 16 have tickets, and the last of those stays open.
	const forgotten = 5
	w, db := newWorkload(1, 40*lifeLength), stdlib.OpenDBFromPool(pool)
	for _, c := range []struct {
		damage       string
		open, closed int64
		want         verdict
	}{
		{"SELECT", 1, 0, verdict{}},
		{"DELETE FROM ledger WHERE entity = 7 AND seq = 2", 1, 0, verdict{ledger: counts{lost: 1}}},
		{"DELETE FROM ledger WHERE entity = 7 AND seq > 1 OR entity = 8", 1, 0, verdict{ledger: counts{stuck: 4}}},
		{"INSERT INTO ledger SELECT * FROM ledger WHERE entity = 7", 1, 0, verdict{ledger: counts{repeated: 3}}},
		{"UPDATE ledger SET id = DEFAULT WHERE entity = 7 AND seq = 1", 1, 0, verdict{ledger: counts{reordered: 1}}},
		{"UPDATE ledger SET total = 2 * total WHERE entity = 7 AND seq = 3", 1, 0, verdict{ledger: counts{illegal: 1}}},
		{"INSERT INTO ledger SELECT * FROM unerased", 1, 0, verdict{ledger: counts{illegal: 3}}},
		{"INSERT INTO firsts SELECT * FROM unerased WHERE seq = 3", 1, 0, verdict{firsts: counts{illegal: 1}}},
		// A replay was taken for a first time, and the reverse.
		{"INSERT INTO firsts SELECT * FROM firsts WHERE entity = 7 AND seq = 1", 1, 0, verdict{firsts: counts{repeated: 1}}},
		{"DELETE FROM firsts WHERE entity = 7 AND seq = 2", 1, 0, verdict{firsts: counts{lost: 1}}},
		{"INSERT INTO tickets SELECT * FROM tickets WHERE entity = 6 AND seq = 1", 2, 0, verdict{tickets: counts{repeated: 1, illegal: 1}}},
		{"SELECT", 0, 0, verdict{tickets: counts{lost: 1}}},
		{"SELECT", 1, 2, verdict{tickets: counts{stuck: 2}}},
	} {
		var rows pgx.Batch
		rows.Queue("TRUNCATE ledger, firsts, tickets, unerased")
		for n := range w.orders() {
			tables, total := []string{"ledger", "firsts"}, 0
			if hasTicket(n) {
				tables = append(tables, "tickets")
			} else if n == forgotten {
				tables = []string{"unerased"}
			}
			for seq := 1; seq <= w.payments(n); seq++ {
				total += w.amount(orderEvent{event{n, seq}, bankTopic})
				for _, table := range tables {
					rows.Queue(insertTotal(table), n, seq, total)
				}
			}
		}
		rows.Queue(c.damage)
		testenv.Check(t, pool.SendBatch(t.Context(), &rows).Close())
		var got verdict
		got.ledger, got.firsts, err = checkLedger(t.Context(), db, w, []int{forgotten})
		testenv.Check(t, err)
		got.tickets, err = checkTickets(t.Context(), db, w, map[string]int64{"open": c.open, "closed": c.closed})
		testenv.Check(t, err)
		if got != c.want {
			t.Errorf("after %q, with %d open and %d closed: got %+v, want %+v", c.damage, c.open, c.closed, got, c.want)
		}
	}
}

func TestRunFailsIfItDidLessThanPlanned(t *testing.T) {
	planned := upkeep{rebuilds: 3, forgotten: 10, removed: 20}
	for done, passes := range map[upkeep]bool{planned: true, {4, 10, 20}: true, {0, 10, 20}: false, {3, 9, 20}: false, {3, 10, 0}: false} {
		if err := (report{done: done, planned: planned}).failure(); (err == nil) != passes {
			t.Errorf("having done %+v: %v", done, err)
		}
	}
}
