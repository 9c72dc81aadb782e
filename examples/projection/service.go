package main

import (
	"context"

	"github.com/inorder/inorder/consumer"
)

// Neither table has a key, which would hide a write made twice.
var tables = []string{
	`CREATE TABLE parcels (order_id text NOT NULL)`,
	`CREATE TABLE sales (order_id text NOT NULL, seq bigint NOT NULL, cents bigint NOT NULL)`,
}

// item is the payload of item_added.
type item struct {
	Cents int64 `json:"cents"`
	Tax   int64 `json:"tax"`
}

// register gives the service its handlers. Its first release left the tax out of sales.
func register(c *consumer.Consumer, withTax bool) {
	c.HandlePure("order", "shipped", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec("INSERT INTO parcels (order_id) VALUES ($1)", e.Key)
		return nil
	})
	c.OnForget("order", func(_ context.Context, key string, w *consumer.Write) error {
		w.Exec("DELETE FROM parcels WHERE order_id = $1", key)
		return nil
	})

	c.HandlePure("sales", "item_added", consumer.JSON(func(_ context.Context, e consumer.Event, it item, w *consumer.Write) error {
		if withTax {
			it.Cents += it.Tax
		}
		w.Exec("INSERT INTO sales (order_id, seq, cents) VALUES ($1, $2, $3)", e.Key, int64(e.Seq), it.Cents)
		w.Emit("sales", e.Key, consumer.Message{Type: "sold", ID: e.IdempotencyKey()}) // not again in a rebuild
		return nil
	}))
	c.OnRebuild("sales", func(_ context.Context, w *consumer.Write) error {
		w.Exec("DELETE FROM sales")
		return nil
	})
	c.OnForget("sales", func(_ context.Context, key string, w *consumer.Write) error {
		w.Exec("DELETE FROM sales WHERE order_id = $1", key)
		return nil
	})
}
