package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
)

const insertOrderRow = `INSERT INTO orders (entity, source, seq, kind, from_state, to_state, rejected, total, due)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`

// orderModel follows an order's rows. Which source goes first, and whether the order
// expires, depends on timing, so it only refuses what no timing allows.
type orderModel struct {
	state string
	total int
	// seen has a bit for each number of a source.
	seen map[string]eventSet
}

// step returns what an event of that kind does next, and the total after it.
func (o *orderModel) step(kind string, seq, amount int) (step, int) {
	s, total := step{kind, o.state, o.state, false}, o.total
	switch o.state + " " + kind {
	case "new create":
		s.to = "unpaid"
	case "unpaid pay":
		if total += amount; seq == instalments {
			s.to = map[bool]string{false: "paid", true: "review"}[total > reviewAbove]
		}
	case "unpaid expire":
		s.to = "expired"
	case "paid ship", "review ship":
		s.to = "shipped"
	case "expired pay", "expired ship":
		s.rejected = true
	default: // it had to wait, so no row is right
		return step{}, total
	}
	return s, total
}

// expiresInTime says that the clock started after the order was sent, and that every part
// which the log had by the deadline was paid first, but for those behind a gap.
func (o *orderModel) expiresInTime(n int, due time.Time, sendings map[orderEvent]sending) bool {
	for seq := 1; seq <= instalments; seq++ {
		if s, sent := sendings[orderEvent{event{n, seq}, bankTopic}]; !o.seen[bankTopic].has(event{0, seq}) {
			if sent && s.acknowledged.Before(due) {
				return false
			}
			break
		}
	}
	return !due.Before(sendings[orderEvent{event{n, 1}, shopTopic}].began.Add(timeToPay))
}

// checkOrders wants one row for each event that was sent, and one for each expiry.
// An expiry that comes too soon is reordered, and an order that never ends is stuck.
func checkOrders(ctx context.Context, db *sql.DB, w workload, sendings map[orderEvent]sending) (c counts, err error) {
	orders := make([]orderModel, w.orders())
	for n := range orders {
		orders[n] = orderModel{state: "new", seen: map[string]eventSet{shopTopic: {0}, bankTopic: {0}}}
	}
	var e orderEvent
	var got step
	var total int
	var due time.Time
	err = testenv.EachRow(ctx, db, "SELECT entity, source, seq, kind, from_state, to_state, rejected, total, due FROM orders ORDER BY id",
		[]any{&e.entity, &e.source, &e.seq, &got.kind, &got.from, &got.to, &got.rejected, &total, &due}, func() error {
			_, sent := sendings[e]
			expiry := e.source == "" && got.kind == "expire" && e.entity >= 0 && e.entity < len(orders)
			if !expiry && (!sent || got.kind != e.kind()) {
				c.illegal++
				return nil
			}
			o, repeated := &orders[e.entity], c.repeated
			switch {
			case !expiry:
				c.note(o.seen[e.source], event{0, e.seq}, false)
			case o.state == "expired":
				c.repeated++
			case !o.expiresInTime(e.entity, due, sendings):
				c.reordered++
			}
			if c.repeated == repeated {
				if want, sum := o.step(got.kind, e.seq, w.amount(e)); got != want || total != sum {
					c.illegal++
				}
				o.state, o.total = got.to, total
			}
			return nil
		})
	for n, o := range orders {
		before := c
		for _, e := range w.eventsOf(n) {
			if seen, own := o.seen[e.source], (event{0, e.seq}); !seen.has(own) && seen[0] > own.bit() {
				c.lost++
			} else if !seen.has(own) {
				c.stuck++
			}
		}
		if c == before && o.state != "shipped" && o.state != "expired" {
			c.stuck++
		}
	}
	return c, err
}
