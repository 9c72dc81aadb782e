package main

import (
	"context"
	"errors"

	"github.com/inorder/inorder/consumer"
)

const createReceipts = `CREATE TABLE IF NOT EXISTS receipts (order_id text PRIMARY KEY, receipt text NOT NULL)`

// shop is the service. It has no code for duplicates, order, locks or retries.
type shop struct{ bank *bank }

type payment struct {
	Cents int `json:"cents"`
}

// register needs no handler for an event that only moves its order.
func (s *shop) register(c *consumer.Consumer) {
	c.Handle("order", "pay", consumer.JSON(s.pay))
}

func (s *shop) pay(ctx context.Context, e consumer.Event, p payment, w *consumer.Write) error {
	receipt, err := s.bank.Capture(ctx, e.IdempotencyKey(), p.Cents) // slow, and no lock is held
	if errors.Is(err, errDeclined) {
		return consumer.Reject(err) // for good
	} else if err != nil {
		return err // retried, and only this order waits
	}
	w.Exec(`INSERT INTO receipts (order_id, receipt) VALUES ($1, $2)`, e.Key, receipt) // commits with the event
	return nil
}
