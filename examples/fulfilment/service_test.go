package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/consumertest"
)

func TestEmbedded(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), "", "", &out); err != nil || !strings.Contains(out.String(), "ok: 140 orders are delivered, 40 expired and 20 cancelled") {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func newHarness(t *testing.T) *consumertest.Harness {
	h := consumertest.Load(t, "inorder.yaml")
	h.Exec(createStock)
	h.Exec(createLedger)
	register(h.Consumer)
	return h
}

func TestAnOrderThatIsPartlyPaidExpires(t *testing.T) {
	h := newHarness(t)
	h.Send(
		consumertest.Event{Topic: "payments", Key: "order-1", Seq: 1, Type: "captured", Payload: `{"cents": 300}`},
		consumertest.Event{Topic: "orders", Key: "order-1", Seq: 1, Type: "created", Payload: `{"price": 500}`},
	)
	if o := consumertest.DataAs[order](h, "order-1"); o.Paid != 300 {
		t.Errorf("the order is %+v", o)
	}

	h.Advance(15 * time.Minute)
	want := []string{"orders 1 created: new -> unpaid", "payments 1 captured: unpaid -> unpaid", "expire: unpaid -> expired"}
	if got := h.History("order-1"); !slices.Equal(got, want) {
		t.Errorf("the history is %q", got)
	}
}

func TestALargeOrderIsNotPickedUntilItIsApproved(t *testing.T) {
	h := newHarness(t)
	orders := consumertest.EventsOn("orders", "order-1", "created", "approve")
	orders[0].Payload = `{"price": 100001}`
	h.Send(consumertest.EventsOn("warehouse", "order-1", "picked")...)
	h.Send(orders[0], consumertest.Event{Topic: "payments", Key: "order-1", Seq: 1, Type: "captured", Payload: `{"cents": 100001}`})
	h.Advance(time.Hour)
	before := h.State("order-1")
	if h.Send(orders[1]); before != "review" || h.State("order-1") != "packed" {
		t.Errorf("the order was in %s, and is %s", before, h.State("order-1"))
	}
}
