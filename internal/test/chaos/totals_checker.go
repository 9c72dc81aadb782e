package main

import (
	"context"
	"database/sql"
	"errors"
	"math/bits"
	"slices"

	"github.com/inorder/inorder/internal/test/testenv"
)

func insertTotal(table string) string {
	return "INSERT INTO " + table + " (entity, seq, total) VALUES ($1, $2, $3)"
}

// checkTotals wants a row for each payment of the orders that belong in a table, with the sum
// so far. Any row of another order, such as one that was forgotten, is illegal.
func checkTotals(ctx context.Context, db *sql.DB, w workload, table string, belongs func(order int) bool) (c counts, err error) {
	seen := w.newSet()
	var e event
	var total int
	err = testenv.EachRow(ctx, db, "SELECT entity, seq, total FROM "+table+" ORDER BY id", []any{&e.entity, &e.seq, &total}, func() error {
		if !w.has(e) || e.entity >= w.orders() || !belongs(e.entity) || e.seq > w.payments(e.entity) {
			c.illegal++
			return nil
		}
		for seq := 1; seq <= e.seq; seq++ {
			total -= w.amount(orderEvent{event{e.entity, seq}, bankTopic})
		}
		if c.note(seen, e, false); total != 0 {
			c.illegal++
		}
		return nil
	})
	for n := range w.orders() {
		if belongs(n) {
			c.lost += bits.Len16(seen[n]) - bits.OnesCount16(seen[n])
			c.stuck += w.payments(n) - bits.Len16(seen[n])
		}
	}
	return c, err
}

// checkLedger wants the table of a clean run, and each event to have been no replay just once.
func checkLedger(ctx context.Context, db *sql.DB, w workload, forgotten []int) (rebuilt, firsts counts, err error) {
	belongs := func(n int) bool { _, found := slices.BinarySearch(forgotten, n); return !found }
	rebuilt, err = checkTotals(ctx, db, w, "ledger", belongs)
	firsts, firstsErr := checkTotals(ctx, db, w, "firsts", belongs)
	return rebuilt, firsts, errors.Join(err, firstsErr)
}

// checkTickets is also given how many the store has in each state, since no hook tells of a removal.
// An open ticket that has gone is lost, a closed one that stays is stuck, and one that came back is illegal.
func checkTickets(ctx context.Context, db *sql.DB, w workload, states map[string]int64) (counts, error) {
	c, err := checkTotals(ctx, db, w, "tickets", hasTicket)
	open, _ := w.tickets()
	c.lost += max(0, open-int(states["open"]))
	c.illegal += max(0, int(states["open"])-open)
	c.stuck += int(states["closed"])
	return c, err
}
