package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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

var (
	order = orderMachine("unpaid", "pay", "expire", statemachine.Renamed{})
	// renamedOrder comes with the upgrade. The bank goes on sending pay.
	renamedOrder = orderMachine("owing", "remit", "lapse", statemachine.Renamed{
		States: map[string]string{"unpaid": "owing"}, Events: map[string]string{"pay": "remit", "expire": "lapse"}})
	// otherName leads both ways, so an upgraded handler that is given an old name writes a row that is illegal.
	otherName = map[string]string{"owing": "unpaid", "remit": "pay", "lapse": "expire", "unpaid": "owing", "pay": "remit", "expire": "lapse"}

	orderGroupTopics = []string{shopTopic, bankTopic, ticketTopic}
)

func orderMachine(unpaid, pay, expire string, renamed statemachine.Renamed) config.Machine {
	return config.Machine{Name: "order", Topics: []string{shopTopic, bankTopic}, Initial: "new", Final: []string{"shipped", "expired"},
		Fields: config.Fields{Source: []string{"record.topic"}}, Renamed: renamed,
		Transitions: []statemachine.Transition{
			{Event: "create", From: []string{"new"}, To: unpaid},
			{Event: pay, From: []string{unpaid}, To: unpaid, Or: []string{"paid", "review"}},
			{Event: expire, From: []string{unpaid}, To: "expired", After: timeToPay},
			{Event: "ship", From: []string{"paid", "review"}, To: "shipped"},
		}}
}

// translate turns a name of this member's into the model's, or back.
func (m memberSpec) translate(name string) string {
	if m.upgraded {
		return cmp.Or(otherName[name], name)
	}
	return name
}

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

// payments is the number of an order's parts. One order in four lacks its last.
func (w workload) payments(n int) int {
	if n%4 == 0 {
		return instalments - 1
	}
	return instalments
}

// eventsOf returns an order's events, each source's in order.
func (w workload) eventsOf(n int) []orderEvent {
	events := []orderEvent{{event{n, 1}, shopTopic}, {event{n, 2}, shopTopic}}
	for seq := 1; seq <= w.payments(n); seq++ {
		events = append(events, orderEvent{event{n, seq}, bankTopic})
	}
	return events
}

func (w workload) orderRecord(e orderEvent, kind string) stream.Record {
	r := newRecord(e.event, kind)
	r.Partition.Topic, r.Value = e.source, fmt.Appendf(nil, `{"amount":%d}`, w.amount(e))
	return r
}

func (t *trial) firstOrder(round int) int { return round * t.workload.orders() / t.rounds() }

// sending is when a record was first handed to a broker, and when one had acknowledged it.
type sending struct{ began, acknowledged time.Time }

// sendOrders sends a round of orders for each half share of the doors' events. A round is
// shuffled, some events are put off until the next, and some come in both.
func (t *trial) sendOrders(ctx context.Context) error {
	random, rounds := rand.New(rand.NewPCG(t.seed, 2)), t.rounds()
	var round, next []orderEvent
	for i := range rounds {
		round, next = next, nil
		for n := t.firstOrder(i); n < t.firstOrder(i+1); n++ {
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
		t.roundsBegun.Add(1)
		fresh := slices.DeleteFunc(slices.Clone(round), func(e orderEvent) bool { _, sent := t.sendings[e]; return sent })
		if err := t.sendTickets(ctx, fresh); err != nil {
			return err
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
		records = append(records, t.workload.orderRecord(e, e.kind()))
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
	machines := []config.Machine{order, ticket(m.Retain)}
	if m.upgraded {
		machines = []config.Machine{renamedOrder, ticket(m.Retain), ledger}
	}
	return m.consume(ctx, store, machines, func(c *consumer.Consumer) {
		if m.registerTickets(c); m.upgraded {
			m.registerLedger(c)
		}
		handle := consumer.JSONData(m.handleOrder)
		c.Handle(order.Name, "*", handle)
		if m.Index > 0 { // so both forms meet the same entities
			c.HandlePure(order.Name, m.translate("pay"), handle)
		}
		rejected := consumer.JSONData(func(_ context.Context, e consumer.Event, _ payment, a *account, w *consumer.Write) error {
			_, err := m.recordOrder(e, e.From, true, a, w)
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
	if e.Type == m.translate("pay") {
		if a.Total += p.Amount; e.Seq == instalments && a.Total > reviewAbove {
			to = "review"
		} else if e.Seq == instalments {
			to = "paid"
		}
	}
	w.To(to)
	id, err := m.recordOrder(e, to, false, a, w)
	return errors.Join(err, m.plannedFailure(id, e.Attempt))
}

func (m memberSpec) plannedFailure(e event, attempt int) error {
	if attempt == 1 && (workload{seed: m.Seed}).roll(e, forHandler)%200 == 0 {
		return errors.New("a planned failure")
	}
	return nil
}

func (m memberSpec) recordOrder(e consumer.Event, to string, rejected bool, a *account, w *consumer.Write) (event, error) {
	n, err := strconv.Atoi(e.Key)
	w.Exec(insertOrderRow, n, e.Source, int64(e.Seq), m.translate(e.Type), m.translate(e.From), m.translate(to),
		rejected, a.Total, cmp.Or(e.Deadline, time.Unix(0, 0)))
	return event{n, int(e.Seq)}, err
}
