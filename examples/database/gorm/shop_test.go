package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newShop(t *testing.T) (*shop, *consumertest.Harness) {
	s, err := open(t.Context(), testenv.PostgresURL(t))
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, s.store.DB().Close()) })
	h := consumertest.LoadOn(t, "inorder.yaml", s.store)
	s.register(h.Consumer)
	return s, h
}

func orderMachine(t *testing.T) *statemachine.Machine {
	file, err := config.LoadMachines("inorder.yaml")
	testenv.Check(t, err)
	machine, err := file.Machines[0].Compile()
	testenv.Check(t, err)
	return machine
}

func create(key, customer, prices string) consumertest.Event {
	return consumertest.Event{Key: key, Seq: 1, Type: "create", Payload: fmt.Sprintf(`{"customer": %q, "prices": %s}`, customer, prices)}
}

func pay(key string, cents int) consumertest.Event {
	return consumertest.Event{Key: key, Seq: 2, Type: "pay", Payload: fmt.Sprintf(`{"cents": %d}`, cents)}
}

func want(t *testing.T, h *consumertest.Harness, rows, column, table string) {
	t.Helper()
	if got := consumertest.Value[string](h, fmt.Sprintf("SELECT string_agg(%[1]s, ', ' ORDER BY %[1]s) FROM %[2]s", column, table)); got != rows {
		t.Errorf("%s has %s, want %s", table, got, rows)
	}
}

func TestAssociationsCommitWithTheirEvent(t *testing.T) {
	_, h := newShop(t)
	first := create("a", "ann", `{"tea": 300, "pot": 900}`)
	h.Send(pay("a", 1200), first, first, create("b", "ann", `{"cup": 200}`), pay("b", 100),
		create("c", "cal", `{"jug": 500, "lid": -1}`)) // its last insert fails

	want(t, h, "ann", "id", "customers")
	want(t, h, "a ann 1200, b ann 0", "concat_ws(' ', id, customer_id, paid_cents)", "orders")
	want(t, h, "a pot 900, a tea 300, b cup 200", "concat_ws(' ', order_id, item, cents)", "lines")
	if got := h.State("a") + " " + h.State("b") + " " + h.State("c"); got != "paid created new" {
		t.Errorf("the orders are %s", got)
	}
	if got := h.Rejections("b"); len(got) != 1 || got[0].Cause != errUnderpaid.Error() {
		t.Errorf("b's rejections are %v", got)
	}
	if wait := h.Wait("c"); !strings.Contains(wait.Cause, "chk_lines_cents") {
		t.Errorf("c waits for %+v", wait)
	}
}

func TestCancelMovesWritesAndAnnouncesOrDoesNothing(t *testing.T) {
	s, h := newShop(t)
	machine := orderMachine(t)
	h.Send(create("a", "ann", `{"tea": 300}`), create("b", "bob", `{"tea": 300}`), pay("b", 300))

	testenv.Check(t, s.cancel(t.Context(), machine, "a"))
	if _, refused := errors.AsType[*consumer.TransitionError](s.cancel(t.Context(), machine, "b")); !refused {
		t.Error("a paid order was cancelled")
	}
	want(t, h, "a t, b f", "concat_ws(' ', id, cancelled)", "orders")
	if got := h.Emitted("cancellations"); h.State("a") != "cancelled" || len(got) != 1 || got[0].Key != "a" {
		t.Errorf("a is %s, and the outbox has %v", h.State("a"), got)
	}
}
