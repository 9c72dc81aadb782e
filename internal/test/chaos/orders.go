package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/statemachine"
)

const (
	// The shop creates an order and ships it. The bank pays it in parts. Each numbers its own events.
	shopTopic, bankTopic = "shop", "bank"
	instalments          = 3
	// An order whose parts add up to more than reviewAbove goes to review.
	reviewAbove = 150
	timeToPay   = 2 * time.Second
)

var order = config.Machine{Name: "order", Topics: []string{shopTopic, bankTopic}, Initial: "new", Final: []string{"shipped", "expired"},
	Fields: config.Fields{Source: []string{"record.topic"}},
	Transitions: []statemachine.Transition{
		{Event: "create", From: []string{"new"}, To: "unpaid"},
		{Event: "pay", From: []string{"unpaid"}, To: "unpaid", Or: []string{"paid", "review"}},
		{Event: "expire", From: []string{"unpaid"}, To: "expired", After: timeToPay},
		{Event: "ship", From: []string{"paid", "review"}, To: "shipped"},
	}}

// orderEvent is one that a producer sends. The bank's are pay events.
type orderEvent struct {
	event
	source string
}

func (e orderEvent) kind() string {
	if e.source == bankTopic {
		return "pay"
	}
	return []string{"create", "ship"}[e.seq-1]
}

func (w workload) orders() int { return (w.entities + 1) / 2 }

func (w workload) amount(e orderEvent) int { return 1 + int(w.roll(e.event, forAmount)%100) }

// eventsOf returns an order's events, each source's in order. One order in four lacks its last part.
func (w workload) eventsOf(n int) []orderEvent {
	events := []orderEvent{{event{n, 1}, shopTopic}, {event{n, 2}, shopTopic}}
	for seq := 1; seq <= instalments; seq++ {
		if seq < instalments || n%4 != 0 {
			events = append(events, orderEvent{event{n, seq}, bankTopic})
		}
	}
	return events
}

// sending is when a record was first handed to a broker, and when one had acknowledged it.
type sending struct{ began, acknowledged time.Time }

// sendOrders sends a round of orders for each half share of the doors' events. A round is
// shuffled, some events are put off until the next, and some come in both.
func (t *trial) sendOrders(ctx context.Context) error {
	random, rounds := rand.New(rand.NewPCG(t.seed, 2)), cap(t.orderRounds)
	var round, next []orderEvent
	for i := range rounds {
		round, next = next, nil
		for n := i * t.workload.orders() / rounds; n < (i+1)*t.workload.orders()/rounds; n++ {
			for _, e := range t.workload.eventsOf(n) {
				fate := random.IntN(12)
				if fate > 0 || i == rounds-1 {
					round = append(round, e)
				}
				if fate <= 1 {
					next = append(next, e)
				}
			}
		}
		random.Shuffle(len(round), func(a, b int) { round[a], round[b] = round[b], round[a] })
		select {
		case <-t.orderRounds:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := t.sendRound(ctx, round); err != nil {
			return err
		}
	}
	return nil
}

// sendRound outlasts an unclean election, during which too few brokers are up for these topics.
func (t *trial) sendRound(ctx context.Context, round []orderEvent) error {
	var records []stream.Record
	for _, e := range round {
		r := newRecord(e.event, e.kind())
		r.Partition.Topic, r.Value = e.source, fmt.Appendf(nil, `{"amount":%d}`, t.workload.amount(e))
		records = append(records, r)
	}
	began := time.Now()
	for err := errStalled; err != nil; {
		if err = t.publishBatch(ctx, records); err != nil && (ctx.Err() != nil || time.Since(began) > t.patience) {
			return err
		}
	}
	for _, e := range round {
		if _, before := t.sendings[e]; !before {
			t.sendings[e] = sending{began, time.Now()}
		}
	}
	return nil
}

type (
	payment struct{ Amount int }
	account struct{ Total int }
)

func (m memberSpec) consumeOrders(ctx context.Context, store consumer.Store) (bool, error) {
	return m.consume(ctx, store, order, func(c *consumer.Consumer) {
		handle := consumer.JSONData(m.handleOrder)
		c.Handle(order.Name, "*", handle)
		if m.Index > 0 { // so both forms meet the same entities
			c.HandlePure(order.Name, "pay", handle)
		}
		rejected := consumer.JSONData(func(_ context.Context, e consumer.Event, _ payment, a *account, w *consumer.Write) error {
			_, err := recordOrder(e, e.From, true, a, w)
			return err
		})
		c.OnReject(order.Name, func(ctx context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
			return rejected(ctx, e, w)
		})
	})
}

func (m memberSpec) handleOrder(_ context.Context, e consumer.Event, p payment, a *account, w *consumer.Write) error {
	if e.Deadline.After(time.Now()) {
		return consumer.Hold(errors.New("a deadline is early")) // which leaves the order stuck
	}
	to := e.To
	if e.Type == "pay" {
		if a.Total += p.Amount; e.Seq == instalments && a.Total > reviewAbove {
			to = "review"
		} else if e.Seq == instalments {
			to = "paid"
		}
	}
	w.To(to)
	id, err := recordOrder(e, to, false, a, w)
	if err == nil && e.Attempt == 1 && (workload{seed: m.Seed}).roll(id, forHandler)%200 == 0 {
		return errors.New("a planned failure")
	}
	return err
}

func recordOrder(e consumer.Event, to string, rejected bool, a *account, w *consumer.Write) (event, error) {
	n, err := strconv.Atoi(e.Key)
	w.Exec(insertOrderRow, n, e.Source, int64(e.Seq), e.Type, e.From, to, rejected, a.Total, cmp.Or(e.Deadline, time.Unix(0, 0)))
	return event{n, int(e.Seq)}, err
}
