package consumertest_test

import (
	"context"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
)

func harnessOf(t *testing.T, yaml string) *consumertest.Harness {
	file, err := config.Parse("inorder.yaml", []byte(yaml))
	equal(t, err, nil)
	return consumertest.New(t, consumer.Config{Machines: file.Machines})
}

func TestSourcesAndData(t *testing.T) {
	for place, event := range map[string]func(source, eventType string) consumertest.Event{
		"record.topic": func(topic, eventType string) consumertest.Event {
			return consumertest.EventsOn(topic, "o", eventType)[0]
		},
		"header.source": func(source, eventType string) consumertest.Event {
			return consumertest.Event{Key: "o", Seq: 1, Type: eventType, Source: source}
		},
	} {
		t.Run(place, func(t *testing.T) {
			h := harnessOf(t, `
machines:
  - name: order
    initial: new
    fields: {source: `+place+`}
    transitions:
      - {event: create, from: new, to: unpaid}
      - {event: pay, from: unpaid, to: paid}
`)
			h.Handle("order", "*", consumer.JSONData(func(_ context.Context, e consumer.Event, _ struct{}, sources *[]string, _ *consumer.Write) error {
				*sources = append(*sources, e.Source)
				return nil
			}))
			h.Send(event("payments", "pay"))
			equal(t, h.Wait("o").Kind, "deferred")
			equal(t, h.Data("o")+h.Data("unknown"), "")
			h.Send(event("orders", "create"))
			equal(t, h.History("o"), []string{"orders 1 create: new -> unpaid", "payments 1 pay: unpaid -> paid"})
			equal(t, h.Data("o"), `["orders","payments"]`)
			equal(t, consumertest.DataAs[[]string](h, "o"), []string{"orders", "payments"})
		})
	}
}

func TestAdvanceFiresEachDeadlineAtItsTime(t *testing.T) {
	h := harnessOf(t, `
machines:
  - name: trial
    initial: new
    transitions:
      - {event: start, from: new, to: running}
      - {event: warn, from: running, to: warned, after: 27d}
      - {event: end, from: warned, to: ended, after: 3d}
`)
	const day = 24 * time.Hour
	start := h.Now()
	var fired []time.Duration
	h.Handle("trial", "*", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
		fired = append(fired, h.Now().Sub(start), e.Deadline.Sub(start))
		return nil
	})
	_, err := h.Transition("t", "start")
	equal(t, err, nil)
	h.Advance(27*day - time.Microsecond)
	equal(t, h.State("t"), "running")
	h.Advance(365 * day)
	equal(t, fired, []time.Duration{27 * day, 27 * day, 30 * day, 30 * day})
	equal(t, h.History("t"), []string{"start: new -> running", "warn: running -> warned", "end: warned -> ended"})
}

func TestASourceThatIsNoTopicEndsTheTest(t *testing.T) {
	machine := config.Machine{Name: "order", Topics: []string{"orders", "payments"}, Fields: config.Fields{Source: []string{"record.topic"}}}
	tb := fatality{t, make(chan string, 1)}
	go func() {
		consumertest.New(tb, consumer.Config{Machines: []config.Machine{machine}}).Send(consumertest.EventsOn("typo", "o", "pay")...)
		tb.message <- "it passed"
	}()
	equal(t, <-tb.message, `consumertest: machine "order" has no source "typo"; its sources are its topics, ["orders" "payments"]`)
}
