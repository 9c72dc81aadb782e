package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/statemachine"
)

const ticketTopic = "tickets"

// ticket is the machine with retain, in the orders' group. Some orders have a ticket,
// which gets their payments too, and is closed by the last instalment.
func ticket(retain time.Duration) config.Machine {
	return config.Machine{Name: "ticket", Topics: []string{ticketTopic}, Initial: "open", Final: []string{"closed"}, Retain: retain,
		Transitions: []statemachine.Transition{
			{Event: "punch", From: []string{"open"}, To: "open"},
			{Event: "close", From: []string{"open"}, To: "closed"},
		}}
}

func hasTicket(order int) bool { return order%5 == 1 }

// tickets counts those that stay open, and those that are closed.
func (w workload) tickets() (open, closed int) {
	for n := range w.orders() {
		if hasTicket(n) && w.payments(n) == instalments {
			closed++
		} else if hasTicket(n) {
			open++
		}
	}
	return open, closed
}

// retainFor is longer than any process is frozen, as retain must be.
func retainFor(bursts [][]fault) time.Duration {
	if slices.Contains(slices.Concat(bursts...), freezeMember) {
		return pastSession + 4*time.Second
	}
	return 4 * time.Second
}

// sendTickets sends those of a round's payments that are new. Its client is idempotent, so the
// log gets no second copy, which would count as new once its ticket had gone.
func (t *trial) sendTickets(ctx context.Context, fresh []orderEvent) error {
	var records []*kgo.Record
	for _, e := range fresh {
		if e.source == bankTopic && hasTicket(e.entity) {
			r := t.workload.orderRecord(e, map[bool]string{false: "punch", true: "close"}[e.seq == instalments])
			record := &kgo.Record{Topic: ticketTopic, Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
			}
			records = append(records, record)
		}
	}
	return t.idempotent.ProduceSync(ctx, records...).FirstErr()
}

func (m memberSpec) registerTickets(c *consumer.Consumer) {
	c.Handle("ticket", "*", consumer.JSONData(func(_ context.Context, e consumer.Event, p payment, a *account, w *consumer.Write) error {
		return m.book(e, p, a, w, "tickets")
	}))
}
