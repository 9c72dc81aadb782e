package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/config"
)

// settle waits until the operator has had its way, and the consumers have nothing left to read, to
// retry or to remove. With the faults over nothing is undone, so no wait needs to be repeated.
func (t *trial) settle(ctx context.Context) error {
	var refusal error
	err := t.await(ctx, func() (done bool) {
		done, refusal = t.operate(ctx)
		return done || refusal != nil
	})
	if err != nil || refusal != nil {
		return fmt.Errorf("the operator's requests: %w", errors.Join(err, refusal, t.trouble))
	}
	var again []orderEvent // so that every forgotten key has later events
	for _, n := range t.forgets(t.rounds()) {
		again = append(again, t.workload.eventsOf(n)...)
	}
	if err := t.sendRound(ctx, again); err != nil {
		return err
	}
	idle := func(m config.Machine) bool {
		backlog, err := t.admins[m.Name].Backlog(ctx)
		return err == nil && backlog.Parked == 0
	}
	for _, wait := range []struct {
		what string
		done func() bool
	}{
		{"doors", func() bool {
			return t.written(ctx, "effects") >= t.workload.events() && t.observer.caughtUp(ctx, door.Name, door.Topics) && idle(door)
		}},
		{"the outbox", func() bool { return t.count(ctx, "SELECT count(*) FROM inorder_outbox") == 0 }},
		{"tallies", func() bool { return t.observer.caughtUp(ctx, tally.Name, tally.Topics) && idle(tally) }},
		{"orders", func() bool {
			return t.observer.caughtUp(ctx, order.Name, orderGroupTopics) && idle(order) &&
				t.count(ctx, "SELECT count(*) FROM orders WHERE to_state IN ('shipped', 'expired') AND NOT rejected") >= t.workload.orders() && idle(order)
		}},
		{"the ledger", func() bool {
			lag, err := t.admins[ledger.Name].Lag(ctx, t.orderSource)
			return err == nil && lag.Records == 0 && idle(ledger)
		}},
		{"tickets", func() bool {
			if !idle(ticket(0)) {
				return false
			}
			states, err := t.admins["ticket"].States(ctx)
			return err == nil && states["closed"] == 0
		}},
	} {
		if err := t.await(ctx, wait.done); err != nil {
			return fmt.Errorf("waiting for %s: %w", wait.what, err)
		}
	}
	return nil
}

// await polls until done, or until a consumer has died or patience runs out. It rests
// longer after a slow look, to leave the processor to the consumers.
func (t *trial) await(ctx context.Context, done func() bool) error {
	for most, since, measured := 0, time.Now(), time.Now(); time.Since(since) < t.patience; {
		began := time.Now()
		if done() {
			return nil
		}
		rest := min(max(pollEvery, 3*time.Since(began)), time.Second)
		if time.Since(measured) > time.Second {
			all := 0
			for _, table := range []string{"effects", "receipts", "orders", "ledger", "tickets"} {
				all += t.written(ctx, table)
			}
			if measured = time.Now(); all > most {
				most, since = all, measured
			}
		}
		if err := errors.Join(t.membersAlive(), sleep(ctx, rest)); err != nil {
			return err
		}
	}
	return errStalled
}

func (t *trial) membersAlive() (err error) {
	for _, m := range t.members {
		if m.lock.TryAcquire(1) {
			err = errors.Join(err, m.alive())
			m.lock.Release(1)
		}
	}
	return err
}
