package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/test/testenv"
)

// The operator goes by the rounds of orders: it upgrades the members between a tenth and a fifth of
// the way through, rebuilds the ledger between there and four fifths, and forgets an order of each round.

// upgradeFile, in a member's directory, has it start as the second version of the service.
const upgradeFile = "upgraded"

// reached says that so many hundredths of the rounds have begun.
func (t *trial) reached(percent int) bool {
	return 100*int(t.roundsBegun.Load()) >= percent*t.rounds()
}

// upgrade restarts one member after another, so that both versions meet the faults side by side.
func (t *trial) upgrade(ctx context.Context) error {
	for i, m := range t.members {
		// The first version must have left something, or there would be nothing to catch up on.
		if err := t.await(ctx, func() bool { return t.reached(10+5*i) && t.written(ctx, "orders") > 1 }); err != nil {
			return err
		}
		p := m.processes()[0]
		a := action{targets: []target{m}, steps: []func() error{p.Stop, func() error { return p.WriteFile(upgradeFile, "") }, p.Start}}
		if err := a.prepare(ctx); err != nil {
			return err
		}
		t.log.Printf("upgrading consumer %d", i)
		if err := a.run(); err != nil {
			return err
		}
	}
	t.upgraded.Store(true)
	return nil
}

// forgets returns the orders that the ledger is to forget once so many rounds have begun.
func (t *trial) forgets(rounds int) (orders []int) {
	for i := range rounds {
		orders = append(orders, t.firstOrder(i))
	}
	return slices.Compact(orders)
}

// operate makes the requests that are due, and reports whether all have been carried out. It goes by
// what the hooks wrote, so it asks again for what a failover took back, and for nothing else.
// A refusal is its only error, since the others are the faults' doing.
func (t *trial) operate(ctx context.Context) (done bool, err error) {
	if !t.upgraded.Load() {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	rebuilt, err := t.rebuild(ctx)
	if errors.Is(err, admin.ErrIncomplete) {
		return false, err
	}
	forgotten, forgetErr := t.forget(ctx)
	t.trouble = errors.Join(err, forgetErr)
	return rebuilt && forgotten, nil
}

func (t *trial) rebuild(ctx context.Context) (done bool, err error) {
	operator := t.admins[ledger.Name]
	progress, err := operator.Rebuilding(ctx)
	if err != nil {
		return false, err
	}
	if t.rebuilding.Store(progress != nil); progress != nil {
		return false, errors.New("a rebuild is under way: " + progress.String())
	}
	made := t.count(ctx, "SELECT count(*) FROM cleared")
	if made < 0 || made >= t.rebuilds || !t.reached(20+60*(made+1)/(t.rebuilds+1)) {
		return made >= t.rebuilds, nil
	}
	if _, err = operator.Rebuild(ctx, admin.RebuildOptions{Source: t.orderSource}); err == nil {
		t.log.Printf("asked for rebuild %d", made+1)
		t.rebuilding.Store(true)
	}
	return false, err
}

func (t *trial) forget(ctx context.Context) (done bool, err error) {
	due := t.forgets(int(t.roundsBegun.Load()))
	var erased int
	err = testenv.EachRow(ctx, t.db, "SELECT entity FROM erased", []any{&erased}, func() error {
		due = slices.DeleteFunc(due, func(n int) bool { return n == erased })
		return nil
	})
	if err != nil {
		return false, err
	}
	var asking errgroup.Group
	for _, n := range due[max(0, len(due)-8):] { // the latest, whose events are in flight
		asking.Go(func() error {
			_, err := t.admins[ledger.Name].Forget(ctx, strconv.Itoa(n), admin.ForgetOptions{Anyway: true})
			return err
		})
	}
	return len(due) == 0, asking.Wait()
}
