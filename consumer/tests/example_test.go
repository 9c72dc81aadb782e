package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// The payment arrives early and twice. Its handler runs once, in its turn.
func ExampleConsumer_Handle() {
	c, shop := newExampleShop(`CREATE TABLE receipts (order_id text)`)
	defer shop.close()

	c.Handle("order", "pay", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		fmt.Printf("event %d takes %s from %s to %s\n", e.Seq, e.Key, e.From, e.To)
		w.Exec(`INSERT INTO receipts (order_id) VALUES ($1)`, e.Key)
		return nil
	})

	shop.deliver(
		`order-1 {"seq": 2, "type": "pay"}`,
		`order-1 {"seq": 1, "type": "create"}`,
		`order-1 {"seq": 2, "type": "pay"}`,
	)
	shop.show(`SELECT count(*) || ' receipt' FROM receipts`)
	// Output:
	// event 2 takes order-1 from created to paid
	// 1 receipt
}

func ExampleJSON() {
	c, shop := newExampleShop()
	defer shop.close()

	type basket struct {
		Items []string `json:"items"`
	}
	c.Handle("order", "create", consumer.JSON(func(_ context.Context, e consumer.Event, b basket, _ *consumer.Write) error {
		fmt.Println(e.Key, "has", b.Items)
		return nil
	}))

	shop.deliver(`order-1 {"seq": 1, "type": "create", "items": ["teapot", "cup"]}`)
	// Output: order-1 has [teapot cup]
}

// The hook's write commits with the rejection, whether a handler or the machine
// refused the event.
func ExampleReject() {
	c, shop := newExampleShop(`CREATE TABLE letters (body text)`)
	defer shop.close()

	c.Handle("order", "pay", func(context.Context, consumer.Event, *consumer.Write) error {
		return consumer.Reject(errors.New("the card was declined"))
	})
	c.OnReject("order", func(_ context.Context, e consumer.Event, r consumer.Rejection, w *consumer.Write) error {
		w.Exec(`INSERT INTO letters (body) VALUES ($1)`, fmt.Sprintf("%s (%s): %s", e.Type, r.Reason, r.Cause))
		return nil
	})

	shop.deliver(
		`order-1 {"seq": 1, "type": "create"}`,
		`order-1 {"seq": 2, "type": "pay"}`,
		`order-1 {"seq": 3, "type": "ship"}`,
	)
	shop.show(`SELECT body FROM letters ORDER BY rowid`)
	// Output:
	// pay (handler): the card was declined
	// ship (illegal_transition): "ship" is not allowed in state "created"
}

// The hook fetches a lost event from its producer.
func ExampleConsumer_OnGapTimeout() {
	c, shop := newExampleShop()
	defer shop.close()

	c.OnGapTimeout("order", func(_ context.Context, g consumer.Gap) ([]stream.Record, error) {
		fmt.Printf("asking for events %d to %d of %s\n", g.From, g.To, g.Key)
		return []stream.Record{{Key: []byte(g.Key), Value: []byte(`{"seq": 2, "type": "pay"}`)}}, nil
	})

	shop.deliver(`order-1 {"seq": 1, "type": "create"}`, `order-1 {"seq": 3, "type": "ship"}`)
	shop.show(`SELECT state FROM inorder_entities`)
	shop.wait(5 * time.Minute)
	shop.show(`SELECT state FROM inorder_entities`)
	// Output:
	// created
	// asking for events 2 to 2 of order-1
	// shipped
}

// An order that was paid before the service used inorder goes on from there.
func ExampleConsumer_OnUnseen() {
	c, shop := newExampleShop()
	defer shop.close()
	legacy := map[string]struct {
		status  string
		version sequence.Number
	}{"order-1": {"paid", 2}}

	c.OnUnseen("order", func(_ context.Context, keys []string) (map[string]consumer.Standing, error) {
		found := map[string]consumer.Standing{}
		for _, key := range keys { // one query, in a real service
			if row, ok := legacy[key]; ok {
				found[key] = consumer.Standing{State: row.status, Seq: &row.version}
			}
		}
		return found, nil
	})

	shop.deliver(`order-1 {"seq": 3, "type": "ship"}`, `order-2 {"seq": 1, "type": "create"}`)
	shop.show(`SELECT key || ' is ' || state FROM inorder_entities ORDER BY key`)
	// Output:
	// order-1 is shipped
	// order-2 is created
}

func ExampleWrite_Emit() {
	c, shop := newExampleShop()
	defer shop.close()

	c.Handle("order", "create", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Emit("shipments", e.Key, consumer.Message{Type: "reserve", Payload: e.Payload})
		w.Emit("shipments", e.Key, consumer.Message{Type: "label"})
		return nil
	})

	shop.deliver(`order-1 {"seq": 1, "type": "create"}`)
	shop.show(`SELECT topic || ' ' || key || ' ' || seq || ' ' || type FROM inorder_outbox ORDER BY id`)
	// Output:
	// shipments order-1 1 reserve
	// shipments order-1 2 label
}
