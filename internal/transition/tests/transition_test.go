package transition_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var order = config.Machine{
	Name: "order", Initial: "new", OnIllegal: config.Hold, Ignore: []string{"note"},
	Transitions: []statemachine.Transition{
		{Event: "create", From: []string{"new"}, To: "created"},
		{Event: "edit", From: []string{"created"}, To: "created"},
		{Event: "pay", From: []string{"created"}, To: "paid"},
		{Event: "ship", From: []string{"paid"}, To: "shipped"},
		{Event: "cancel", From: []string{"created"}, To: "cancelled"},
	},
}

type fixture struct {
	*consumertest.Harness
	db      callertest.DB
	machine *statemachine.Machine
}

func each(t *testing.T, test func(*testing.T, fixture)) {
	machine, err := order.Compile()
	testenv.Check(t, err)
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		test(t, fixture{consumertest.New(t, consumer.Config{Machines: []config.Machine{order}, Store: db.Store}), db, machine})
	})
}

func (f fixture) move(key, event string, opts ...consumer.TransitionOption) error {
	return f.db.Do(func(tx *callertest.Tx) error {
		_, err := tx.Transition(f.machine, key, event, opts...)
		return err
	})
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestProducersNumberIsNotUsedUp(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		equal(t, f.move("o", "create"), nil)
		events := consumertest.Events("o", "edit", "ship")
		f.Send(events[0])
		equal(t, f.move("o", "note"), nil)
		equal(t, f.move("o", "pay"), nil)
		f.Send(events...)
		equal(t, f.History("o"), []string{
			"create: new -> created", "1 edit: created -> created", "pay: created -> paid", "2 ship: paid -> shipped",
		})
		equal(t, f.Counts().Events["duplicate"], 1)
	})
}

func TestRefusalWritesNothingAndLeavesTheTransactionUsable(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		equal(t, f.db.Do(func(tx *callertest.Tx) error {
			for event, verdict := range map[string]statemachine.Verdict{"ship": statemachine.Illegal, "nul\x00": statemachine.UnknownEvent} {
				_, err := tx.Transition(f.machine, "refused", event)
				refusal, _ := errors.AsType[*consumer.TransitionError](err)
				equal(t, refusal, &consumer.TransitionError{Machine: "order", Key: "refused", Event: event, State: "new", Verdict: verdict})
			}
			for _, key := range []string{"", strings.Repeat("k", 1025)} {
				if _, err := tx.Transition(f.machine, key, "create"); err == nil {
					t.Errorf("a key of %d bytes was accepted", len(key))
				}
			}
			move, err := tx.Transition(f.machine, "\xff\x00", "create")
			equal(t, move, consumer.Move{From: "new", To: "created"})
			return err
		}), nil)
		equal(t, [...]string{f.State("refused"), f.State("\xff\x00")}, [...]string{"", "created"})
	})
}

func TestItBelongsToTheCallersTransaction(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		tx, err := f.db.Begin()
		equal(t, err, nil)
		_, err = tx.Transition(f.machine, "o", "create")
		equal(t, errors.Join(err, tx.Rollback()), nil)
		if _, err := tx.Transition(f.machine, "o", "create"); err == nil {
			t.Error("a transaction that has ended was accepted")
		}
		equal(t, f.State("o"), "")
	})
}

func TestRacingCreatorsHaveOneWinner(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		for i := range 20 {
			key := fmt.Sprint("o", i)
			var won atomic.Int32
			var racers sync.WaitGroup
			for range 4 {
				racers.Go(func() {
					err := f.move(key, "create")
					if refusal, _ := errors.AsType[*consumer.TransitionError](err); err == nil {
						won.Add(1)
					} else if refusal == nil || refusal.State != "created" {
						t.Error(err)
					}
				})
			}
			racers.Wait()
			equal(t, won.Load(), 1)
			equal(t, f.History(key), []string{"create: new -> created"})
		}
	})
}

func TestRunningHandlerIsFencedOut(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.Handle("order", "pay", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			w.Emit("receipts", e.Key, consumer.Message{Type: "paid"})
			return f.move(e.Key, "cancel") // a request lands while the handler runs
		})
		f.Send(consumertest.Events("o", "create", "pay")...)
		equal(t, f.History("o"), []string{"1 create: new -> created", "cancel: created -> cancelled"})
		equal(t, f.Wait("o").Kind, "illegal_transition")
		equal(t, f.Emitted("receipts"), nil)
		equal(t, f.Counts().Fenced, 1)
	})
}

func TestWaitingEntityIsWoken(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.Send(consumertest.Events("held", "create", "ship")...)
		gapped := consumertest.Events("gapped", "create", "note", "ship")
		f.Send(gapped[0], gapped[2])
		equal(t, errors.Join(f.move("held", "pay"), f.move("gapped", "pay")), nil)
		f.Settle()
		equal(t, [...]string{f.State("held"), f.Wait("gapped").Kind}, [...]string{"shipped", "gap"})
		equal(t, f.Counts().Violations["gap_timeout"], 0)
		f.Send(gapped[1])
		equal(t, f.State("gapped"), "shipped")
	})
}

func TestUnseenEntityIsNotCreatedBehindTheHooksBack(t *testing.T) {
	lookup := func(context.Context, []string) (map[string]consumer.Standing, error) {
		return map[string]consumer.Standing{"old": {State: "created", Seq: new(sequence.Number(7))}}, nil
	}
	each(t, func(t *testing.T, f fixture) {
		f.OnUnseen("order", lookup)
		f.Settle()
		if err := f.move("old", "create"); !errors.Is(err, consumer.ErrUnseen) {
			t.Fatalf("got %v", err)
		}
		equal(t, errors.Join(f.move("old", "pay", consumer.IfUnseen(lookup)), f.move("fresh", "create", consumer.IfUnseen(lookup))), nil)
		f.Send(consumertest.Event{Key: "old", Seq: 7, Type: "edit"}, consumertest.Event{Key: "old", Seq: 8, Type: "ship"})
		equal(t, f.History("old"), []string{"pay: created -> paid", "8 ship: paid -> shipped"})
		equal(t, f.move("fresh", "pay"), nil)
	})
}
