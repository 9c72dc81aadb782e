package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type report struct {
	verdict
	workload workload
	// resent counts the events that unclean elections took from the log.
	resent int
	// expired counts the orders that did.
	expired int
	// done and planned count what the operator and retain did, and were to do.
	done, planned upkeep
	// cleared and erased count the rows that rebuilds and forgetting deleted.
	cleared, erased int
	faults          map[fault]int
	// inRebuilds counts the faults that struck during one.
	inRebuilds int
	took       time.Duration
}

type upkeep struct{ rebuilds, forgotten, removed int }

// report checks the tables, once the consumers have stopped.
func (t *trial) report(ctx context.Context) (r report, err error) {
	w, forgotten := t.workload, t.forgets(t.rounds())
	r = report{workload: w, resent: t.producer.resent, faults: t.struck, inRebuilds: t.struckRebuilds}
	var errs [5]error
	var states map[string]int64
	r.verdict, errs[0] = check(ctx, t.db, w)
	r.orders, errs[1] = checkOrders(ctx, t.db, w, t.sendings)
	r.ledger, r.firsts, errs[2] = checkLedger(ctx, t.db, w, forgotten)
	states, errs[3] = t.admins["ticket"].States(ctx)
	r.tickets, errs[4] = checkTickets(ctx, t.db, w, states)

	_, closed := w.tickets()
	r.planned = upkeep{t.rebuilds, len(forgotten), closed}
	r.done = upkeep{t.count(ctx, "SELECT count(*) FROM cleared"), t.count(ctx, "SELECT count(DISTINCT entity) FROM erased"),
		t.count(ctx, "SELECT count(DISTINCT entity) FROM tickets WHERE seq = 3") - int(states["closed"])}
	if t.rebuilding.Load() {
		r.done.rebuilds = max(0, r.done.rebuilds-1)
	}
	r.expired = t.count(ctx, "SELECT count(*) FROM orders WHERE kind = 'expire'")
	r.cleared = t.count(ctx, "SELECT coalesce(sum(deleted), 0) FROM cleared")
	r.erased = t.count(ctx, "SELECT coalesce(sum(deleted), 0) FROM erased")
	return r, errors.Join(errs[:]...)
}

// failure says why the run did not pass, or is nil.
func (r report) failure() error {
	switch {
	case r.verdict != (verdict{}):
		return errors.New("a guarantee was broken")
	case r.done.rebuilds < r.planned.rebuilds, r.done.forgotten < r.planned.forgotten, r.done.removed < r.planned.removed:
		return fmt.Errorf("the run did %+v, and was to do %+v", r.done, r.planned)
	}
	return nil
}

func (r report) String() string {
	var b strings.Builder
	total := 0
	for _, f := range slices.Sorted(maps.Keys(r.faults)) {
		fmt.Fprintf(&b, "%4d  %s\n", r.faults[f], f)
		total += r.faults[f]
	}
	fmt.Fprintf(&b, "seed %d: %d events, %d messages and %d faults in %v; the log lost %d events, which were sent again\n",
		r.workload.seed, r.workload.events(), r.workload.messages(), total, r.took.Round(time.Second), r.resent)
	fmt.Fprintf(&b, "rebuilds completed: %d, which met %d faults and cleared %d rows\n", r.done.rebuilds, r.inRebuilds, r.cleared)
	fmt.Fprintf(&b, "keys forgotten: %d, which had %d rows\nentities removed by retain: %d\n", r.done.forgotten, r.erased, r.done.removed)
	fmt.Fprintf(&b, "events: %v\nmessages: %v\norders (%d, of which %d expired): %v\n", r.events, r.messages, r.workload.orders(), r.expired, r.orders)
	fmt.Fprintf(&b, "ledger: %v\nledger, but for replays: %v\ntickets: %v\n", r.ledger, r.firsts, r.tickets)
	return b.String()
}
