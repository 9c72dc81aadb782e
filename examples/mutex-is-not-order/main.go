// Command mutex-is-not-order puts the same events, a tenth of them late, through
// a lock around everything and through inorder. It needs no server:
//
//	go run ./examples/mutex-is-not-order
//
// The lock does its job, and its figures look healthy, while orders go backwards.
// A wider lock costs throughput and mends nothing: it cannot know that an event
// is still on its way. Compare locked.go with ordered.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/sequence"
)

// Every contender has as many workers, the same slow work and the same write.
const (
	workers  = 32
	slowWork = 3 * time.Millisecond
)

// steps are an order's events. Each also names the status that it leads to.
var steps = []string{"created", "paid", "packed", "shipped"}

type event = consumertest.Event

func main() {
	if err := run(context.Background(), 200, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mutex-is-not-order:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, orders int, out io.Writer) error {
	events := arrivals(orders)
	fmt.Fprintf(out, "%d orders, %d events, %d workers, %v of work for each event\n\n", orders, len(events), workers, slowWork)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tcontended\twait p99\thold p99\tevents/s\twent backwards\tended wrong")
	var surprises error
	for _, c := range []struct {
		name    string
		consume contender
		ordered bool
	}{
		{"a lock per order", withLocks(orders), false},
		{"a lock per quarter of the orders", withLocks(4), false},
		{"one lock", withLocks(1), false},
		{"inorder", withInorder, true},
	} {
		r, err := measure(ctx, c.consume, events)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(table, "%s\t%.1f%%\t%v\t%v\t%.0f\t%d\t%d\n", c.name, r.contention(), p99(r.waits), p99(r.holds),
			float64(len(events))/r.took.Seconds(), r.backwards, r.wrong)
		if r.writes != len(events) || c.ordered != (r.backwards == 0) || c.ordered != (r.wrong == 0) {
			surprises = errors.Join(surprises, fmt.Errorf("%s was not expected to make %d writes, %d of them backwards", c.name, r.writes, r.backwards))
		}
	}
	if err := errors.Join(table.Flush(), surprises); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nNo lock reported an error, and none kept order. inorder locks only to write, once for a whole batch.")
	return nil
}

// arrivals returns every order's events, the same on each run.
func arrivals(orders int) []event {
	var events []event
	for i, step := range steps {
		for order := range orders {
			events = append(events, event{Key: strconv.Itoa(order), Seq: sequence.Number(i + 1), Type: step})
		}
	}
	delivered, _ := consumertest.Scramble(events, consumertest.Faults{Seed: 1, Delay: 0.1})
	return delivered
}
