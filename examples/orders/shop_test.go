package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/consumertest"
)

func newHarness(t *testing.T) *consumertest.Harness {
	h := consumertest.Load(t, "inorder.yaml")
	h.Exec(createReceipts)
	s := &shop{bank: &bank{}}
	s.register(h.Consumer)
	return h
}

func TestPaymentIsRetried(t *testing.T) {
	h := newHarness(t)
	events := consumertest.Events("order-1", "create", "pay", "ship")
	events[1].Payload = `{"cents": 1313}` // the bank times out once

	h.Send(events...)
	if wait := h.Wait("order-1"); wait.Kind != "retry" {
		t.Fatalf("the order waits for %+v", wait)
	}

	h.Advance(time.Second)
	want := []string{"1 create: new -> created", "2 pay: created -> paid", "3 ship: paid -> shipped"}
	if got := h.History("order-1"); !slices.Equal(got, want) {
		t.Errorf("the history is %q", got)
	}
}

func TestDeclinedCardIsRejected(t *testing.T) {
	h := newHarness(t)
	events := consumertest.Events("order-1", "create", "pay")
	events[1].Payload = fmt.Sprintf(`{"cents": %d}`, overLimit)
	h.Send(events...)
	if got := h.Rejections("order-1"); len(got) != 1 || got[0].Cause != errDeclined.Error() {
		t.Errorf("the rejections are %v", got)
	}
}

func TestAnyDeliveryGivesOneReceipt(t *testing.T) {
	events := consumertest.Events("order-1", "create", "pay", "ship")
	for seed := range uint64(20) {
		h := newHarness(t)
		delivered, dropped := consumertest.Scramble(events, consumertest.Faults{Seed: seed, Delay: 0.5, Repeat: 0.5, Drop: 0.2})
		h.Send(delivered...)
		h.Send(dropped...) // the producer sends them again
		receipts := consumertest.Value[int](h, `SELECT count(*) FROM receipts`)
		if state := h.State("order-1"); state != "shipped" || receipts != 1 {
			t.Errorf("seed %d: the order is %s, with %d receipts", seed, state, receipts)
		}
	}
}
