package main

import (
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
	faults  map[fault]int
	took    time.Duration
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
	fmt.Fprintf(&b, "events: %v\nmessages: %v\norders (%d, of which %d expired): %v\n", r.events, r.messages, r.workload.orders(), r.expired, r.orders)
	return b.String()
}
