package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/sequence"
)

// The contenders.
const (
	inorder          = "inorder"
	inorderPure      = "inorder-pure"
	handWritten      = "hand-written"
	forUpdate        = "for-update"
	redisLock        = "redis-lock"
	watermillKafka   = "watermill"
	parallelConsumer = "parallel-consumer"
	batching         = "batching"
	floor            = "floor"
)

var contenders = []string{inorder, inorderPure, inorderSQL, handWritten, forUpdate, redisLock, watermillKafka, parallelConsumer, batching, floor}

func isOurs(contender string) bool {
	return contender == inorder || contender == inorderPure || contender == inorderSQL
}

// tuning is what one process gets. inorder has no workers to set.
type tuning struct{ Workers, Pool int }

// target is what a figure must reach, and what it should.
type target struct{ must, goal float64 }

// workload is a stream of events and the work that each one causes.
type workload struct {
	name, title string
	source      source
	// events is how many inorder consumes, and prefix how many of them the peers
	// do. Both are sized for runs of about two seconds.
	events, prefix int
	// batched, if more than events, is for those that take one entity's events in runs.
	batched int
	peers   []string
	tuning  tuning
	// target is the ratio of inorder's rate to the best per-event peer's or, if against
	// names another workload, to its own there. At a steady rate it is that of the p99s.
	target target
	// pure is the same for HandlePure, and overBatching has ratios to the batching peer.
	pure         target
	overBatching map[string]target
	against      string

	write     write
	wait      time.Duration // in the handler
	latency   time.Duration // added to each round trip to the database
	processes int
	disorder  bool
	perSecond int // published during the run, not before it
	stored    int // entities there before the run
	mode      sequence.Mode
	envelope  string
	onMySQL   bool
}

var (
	bothKinds = []string{handWritten, batching}
	allKinds  = []string{inorderPure, handWritten, batching}
	// A hand-written batcher keeps no history, so it may lead.
	nearBatching = map[string]target{inorder: {0.4, 0.6}, inorderPure: {0.8, 1.25}}
)

var workloads = []workload{
	{name: "insert", title: "Many entities, one user insert per event", target: target{5, 10},
		source: orders, write: insertReceipt, events: 200_000, prefix: 40_000, tuning: tuning{32, 32}, peers: contenders[1:], overBatching: nearBatching},
	{name: "wide", title: "The same with 200,000 entities under way", source: manyOrders, write: insertReceipt,
		events: 600_000, prefix: 40_000, tuning: tuning{32, 32}, peers: allKinds, overBatching: nearBatching},
	{name: "fines", title: "The fines log, no handler", target: target{5, 10},
		source: fines, events: 561_470, prefix: 40_000, tuning: tuning{32, 32}, peers: bothKinds},
	{name: "latency", title: "1 ms added to each round trip", target: target{6, 12}, latency: time.Millisecond,
		source: orders, write: insertReceipt, events: 200_000, prefix: 30_000, tuning: tuning{64, 64}, peers: bothKinds},
	{name: "wait", title: "Handler waits 10 ms", target: target{4, 10}, wait: 10 * time.Millisecond,
		source: orders, write: insertReceipt, events: 200_000, prefix: 30_000, tuning: tuning{4096, 32},
		peers: []string{handWritten, parallelConsumer, batching}},
	{name: "shared", title: "100 shared rows, three processes", target: target{3, 5}, processes: 3,
		source: orders, write: addToTotal, events: 75_000, prefix: 30_000, batched: 200_000, tuning: tuning{8, 8}, peers: bothKinds},
	{name: "failures", title: "1% of statements fail once", target: target{1.5, 3},
		source: orders, write: failOnce, events: 75_000, prefix: 30_000, batched: 200_000, tuning: tuning{32, 32}, peers: bothKinds},
	{name: "misses", title: "30% of ExecOne match no row", target: target{1.5, 3},
		source: orders, write: insertIfListed, events: 75_000, prefix: 30_000, batched: 200_000, tuning: tuning{32, 32}, peers: bothKinds},
	{name: "slow", title: "A 1 ms statement per event", target: target{0.9, 2},
		source: orders, write: insertSlowly, events: 30_000, prefix: 30_000, tuning: tuning{64, 64}, peers: bothKinds},
	{name: "intx", title: "A read-modify-write per event", target: target{0.9, 2},
		source: orders, write: foldBalance, events: 20_000, prefix: 20_000, batched: 200_000, tuning: tuning{32, 32}, peers: bothKinds},
	{name: "hot", title: "One hot entity, with a handler", target: target{0.5, 1}, pure: target{20, 50},
		source: oneOrder, write: insertReceipt, events: 6000, prefix: 6000, batched: 200_000, tuning: tuning{8, 8}, peers: allKinds},
	{name: "hot-bare", title: "One hot entity, no handler", target: target{20, 50},
		source: oneOrder, events: 400_000, prefix: 6000, tuning: tuning{8, 8}, peers: bothKinds},
	{name: "steady", title: "Steady 1,000 events a second", target: target{1.1, 0.9}, perSecond: 1000,
		source: orders, write: insertReceipt, events: 5000, prefix: 5000, tuning: tuning{16, 16},
		peers: []string{handWritten, forUpdate, batching}},
	{name: "mysql", title: "One user insert per event, on MySQL", target: target{4, 4}, onMySQL: true,
		source: orders, write: insertReceipt, events: 150_000, prefix: 30_000, tuning: tuning{64, 64}, peers: []string{inorderPure, handWritten, forUpdate}},

	variant(workload{name: "disorder", title: "10% late and 5% repeated", target: target{0.7, 0.9}, disorder: true}),
	variant(workload{name: "two", title: "Two processes", processes: 2, peers: []string{batching}}),
	variant(workload{name: "three", title: "Three processes", processes: 3, peers: []string{batching}}),
	variant(workload{name: "increasing", title: "Mode increasing", mode: sequence.Increasing}),
	variant(workload{name: "arrival", title: "Mode arrival", mode: sequence.Arrival}),
	variant(workload{name: "debezium", title: "Debezium change events", mode: sequence.Increasing, envelope: "debezium"}),
	variant(workload{name: "cloudevents", title: "CloudEvents, binary", mode: sequence.Increasing, envelope: "cloudevents"}),
	variant(workload{name: "axon", title: "Axon headers", envelope: "axon"}),

	{name: "stored-100k", title: "100,000 stored entities", stored: 100_000, against: "insert",
		source: storedOrders, write: insertReceipt, events: 4_000_000, tuning: tuning{32, 32}},
	{name: "stored-10m", title: "10 million stored entities", stored: 10_000_000, against: "stored-100k", target: target{0.75, 0.9},
		source: storedOrders, write: insertReceipt, events: 4_000_000, tuning: tuning{32, 32}},
}

// variant makes w the first workload with one thing changed, for inorder alone.
func variant(w workload) workload {
	w.source, w.write, w.against = orders, insertReceipt, "insert"
	w.events, w.prefix, w.tuning = 200_000, 40_000, tuning{32, 32}
	return w
}

func workloadNamed(name string) (workload, error) {
	i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
	if i < 0 {
		return workload{}, fmt.Errorf("no workload %q; -list shows them", name)
	}
	w := workloads[i]
	w.processes = max(1, w.processes)
	return w, nil
}

// choose returns the workloads that the flags ask for, at their scale.
func choose(o options) ([]workload, error) {
	wanted := names(o.workloads)
	if len(wanted) == 0 {
		for _, w := range workloads {
			if w.stored == 0 && (w.source != fines || o.fines != "") && len(w.field(o.contenders)) > 0 {
				wanted = append(wanted, w.name)
			}
		}
	}
	var chosen []workload
	for _, name := range wanted {
		w, err := workloadNamed(name)
		switch {
		case err != nil:
			return nil, err
		case w.source == fines && o.fines == "":
			return nil, errors.New("the workload fines needs -fines")
		case len(w.field(o.contenders)) == 0:
			return nil, fmt.Errorf("none of %s can run the workload %s", o.contenders, name)
		}
		for _, n := range []*int{&w.events, &w.prefix, &w.batched, &w.stored} {
			if *n > 0 {
				*n = max(100, int(float64(*n)*o.scale))
			}
		}
		w.tuning = tuning{cmp.Or(o.workers, w.tuning.Workers), cmp.Or(o.pool, w.tuning.Pool)}
		chosen = append(chosen, w)
	}
	return chosen, nil
}

// field returns who runs w: those in the list that can, or else its own.
func (w workload) field(list string) []string {
	if list == "" {
		return append([]string{inorder}, w.peers...)
	}
	return slices.DeleteFunc(slices.Clone(contenders), func(c string) bool {
		return !slices.Contains(names(list), c) || !w.suits(c)
	})
}

func (w workload) suits(contender string) bool {
	plain := w.write == insertReceipt && w.latency == 0 && w.processes <= 1 && w.perSecond == 0
	switch {
	case w.onMySQL:
		return contender == inorder || slices.Contains(w.peers, contender)
	case contender == inorder, contender == inorderSQL:
		return true
	case contender == inorderPure:
		return w.write != noWrite && w.write != foldBalance && w.wait == 0
	case w.disorder || w.mode != "" || w.envelope != "":
		return false
	case contender == batching:
		return true
	case w.stored > 0:
		return false
	case contender == floor:
		return plain && w.wait == 0
	case contender == parallelConsumer, contender == watermillKafka:
		return plain
	}
	return true
}

// size is how many events a contender consumes.
func (w workload) size(contender string) int {
	switch contender {
	case inorder, inorderSQL, floor:
		return w.events
	case inorderPure, batching:
		return max(w.events, w.batched)
	case handWritten, parallelConsumer:
		return w.prefix
	case watermillKafka:
		return w.prefix * 2 / 3
	}
	if w.perSecond > 0 {
		return w.prefix
	}
	return w.prefix / 3
}
