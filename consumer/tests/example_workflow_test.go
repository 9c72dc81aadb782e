package consumer_test

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer"
)

// The amount decides the next state.
func ExampleWrite_To() {
	c, shop := newExampleShopOf(`
machines:
  - name: order
    topics: [orders]
    initial: new
    transitions:
      - {event: pay, from: new, to: [paid, review]}
`)
	defer shop.close()

	type payment struct{ Cents int }
	c.HandlePure("order", "pay", consumer.JSON(func(_ context.Context, _ consumer.Event, p payment, w *consumer.Write) error {
		if p.Cents > 100_000 {
			w.To("review")
		}
		return nil
	}))

	shop.deliver(`order-1 {"seq": 1, "type": "pay", "cents": 500}`, `order-2 {"seq": 1, "type": "pay", "cents": 250000}`)
	shop.show(`SELECT key || ': ' || state FROM inorder_entities ORDER BY key`)
	// Output:
	// order-1: paid
	// order-2: review
}

// A running total needs no query. The checkout and the bank each number their own
// events, and a payment that comes before its order waits for it.
func ExampleJSONData() {
	c, shop := newExampleShopOf(`
machines:
  - name: order
    topics: [orders]
    initial: new
    fields: {source: body.by}
    transitions:
      - {event: create, from: new, to: unpaid}
      - {event: pay, from: unpaid, to: unpaid}
`)
	defer shop.close()

	type payment struct{ Cents int }
	type account struct{ Paid int }
	c.Handle("order", "pay", consumer.JSONData(func(_ context.Context, e consumer.Event, p payment, a *account, _ *consumer.Write) error {
		a.Paid += p.Cents
		fmt.Printf("%s %d: %d so far\n", e.Source, e.Seq, a.Paid)
		return nil
	}))

	shop.deliver(
		`order-1 {"by": "bank", "seq": 1, "type": "pay", "cents": 300}`,
		`order-1 {"by": "checkout", "seq": 1, "type": "create"}`,
		`order-1 {"by": "bank", "seq": 2, "type": "pay", "cents": 200}`,
	)
	// Output:
	// bank 1: 300 so far
	// bank 2: 500 so far
}

// The consumer raises a transition with "after" itself. Leaving the state cancels it.
func Example_deadline() {
	c, shop := newExampleShopOf(`
machines:
  - name: order
    topics: [orders]
    initial: new
    final: [paid, expired]
    transitions:
      - {event: create, from: new, to: unpaid}
      - {event: pay, from: unpaid, to: paid}
      - {event: expire, from: unpaid, to: expired, after: 15m}
`)
	defer shop.close()

	c.Handle("order", "expire", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
		fmt.Println(e.Key, "has expired")
		return nil
	})

	shop.deliver(`order-1 {"seq": 1, "type": "create"}`, `order-2 {"seq": 1, "type": "create"}`)
	shop.wait(5 * time.Minute)
	shop.deliver(`order-1 {"seq": 2, "type": "pay"}`)
	shop.wait(10 * time.Minute)
	// Output: order-2 has expired
}
