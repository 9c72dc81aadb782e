package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
)

// ledger is a projection of the orders' payments, in the orders' group. It comes with the
// upgrade, so it has to catch up. The operator then rebuilds it, and forgets some of its keys.
var ledger = config.Machine{Name: "ledger", Topics: []string{bankTopic}}

// registerLedger has every event write to ledger, which a rebuild clears, and those that
// are no replays also to firsts, which it leaves. The hooks note what they have deleted.
func (m memberSpec) registerLedger(c *consumer.Consumer) {
	handle := consumer.JSONData(func(_ context.Context, e consumer.Event, p payment, a *account, w *consumer.Write) error {
		if e.Replay {
			return m.book(e, p, a, w, "ledger")
		}
		return m.book(e, p, a, w, "ledger", "firsts")
	})
	if m.Index == 1 {
		c.Handle(ledger.Name, "*", handle)
	} else {
		c.HandlePure(ledger.Name, "*", handle)
	}
	c.OnRebuild(ledger.Name, func(_ context.Context, w *consumer.Write) error {
		w.Exec("INSERT INTO cleared SELECT count(*) FROM ledger")
		w.Exec("DELETE FROM ledger")
		return nil
	})
	c.OnForget(ledger.Name, func(_ context.Context, key string, w *consumer.Write) error {
		n, err := strconv.Atoi(key)
		w.Exec("INSERT INTO erased VALUES ($1, (SELECT count(*) FROM firsts WHERE entity = $1))", n)
		w.Exec("DELETE FROM ledger WHERE entity = $1", n)
		w.Exec("DELETE FROM firsts WHERE entity = $1", n)
		return err
	})
}

// book adds a payment to its entity's total, and writes that to each table.
func (m memberSpec) book(e consumer.Event, p payment, a *account, w *consumer.Write, tables ...string) error {
	n, err := strconv.Atoi(e.Key)
	a.Total += p.Amount
	for _, table := range tables {
		w.Exec(insertTotal(table), n, int64(e.Seq), a.Total)
	}
	return errors.Join(err, m.plannedFailure(event{n, int(e.Seq)}, e.Attempt))
}
