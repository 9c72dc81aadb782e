package main

import (
	"context"

	"github.com/inorder/inorder/consumer"
)

// The ledger has no key, which would hide a write made twice.
const (
	createStock  = `CREATE TABLE stock (sku text PRIMARY KEY, free bigint NOT NULL)`
	createLedger = `CREATE TABLE ledger (order_id text NOT NULL, kind text NOT NULL, cents bigint NOT NULL)`
)

// reviewAbove is the price, in cents, above which a paid order needs approval.
const reviewAbove = 100_000

// basket is the payload of created, and payment that of captured.
type basket struct {
	SKU   string `json:"sku"`
	Units int64  `json:"units"`
	Price int64  `json:"price"`
}

type payment struct {
	Cents int64 `json:"cents"`
}

// order is the data that each entity carries.
type order struct {
	basket
	Paid int64 `json:"paid"`
}

// register gives no handler to approve and picked, which only move the order.
func register(c *consumer.Consumer) {
	c.HandlePure("order", "created", consumer.JSONData(created))
	c.HandlePure("order", "captured", consumer.JSONData(captured))
	c.HandlePure("order", "delivered", consumer.JSONData(delivered))
	c.HandlePure("order", "expire", consumer.JSONData(release))
	c.HandlePure("order", "cancelled", consumer.JSONData(release))
	c.OnReject("order", refundUnwanted)
}

func created(_ context.Context, _ consumer.Event, b basket, o *order, w *consumer.Write) error {
	o.basket = b
	w.Exec(`UPDATE stock SET free = free - $1 WHERE sku = $2`, b.Units, b.SKU)
	return nil
}

func captured(_ context.Context, _ consumer.Event, p payment, o *order, w *consumer.Write) error {
	o.Paid += p.Cents // stored with the event
	switch {
	case o.Paid < o.Price: // stays unpaid, and its 15 minutes run on
	case o.Price > reviewAbove:
		w.To("review")
	default:
		w.To("paid")
	}
	return nil
}

func delivered(_ context.Context, e consumer.Event, _ struct{}, o *order, w *consumer.Write) error {
	book(w, e.Key, "sale", o.Paid)
	return nil
}

// release gives back the stock, and whatever was paid.
func release(_ context.Context, e consumer.Event, _ struct{}, o *order, w *consumer.Write) error {
	w.Exec(`UPDATE stock SET free = free + $1 WHERE sku = $2`, o.Units, o.SKU)
	book(w, e.Key, e.To, o.Paid)
	return nil
}

// refundUnwanted gives back a payment that no state of its order can take any more.
func refundUnwanted(ctx context.Context, e consumer.Event, r consumer.Rejection, w *consumer.Write) error {
	if e.Type != "captured" || r.Reason != "illegal_transition" {
		return nil
	}
	return consumer.JSON(func(_ context.Context, e consumer.Event, p payment, w *consumer.Write) error {
		book(w, e.Key, "unwanted", p.Cents)
		return nil
	})(ctx, e, w)
}

// book records money as a sale, or as owed back for an order that is expired, one that is
// cancelled, or a payment that is unwanted.
func book(w *consumer.Write, orderID, kind string, cents int64) {
	w.Exec(`INSERT INTO ledger (order_id, kind, cents) VALUES ($1, $2, $3)`, orderID, kind, cents)
}
