package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/eventfile"
	"github.com/inorder/inorder/statemachine"
)

// source names a stream of events. A shorter one is a prefix of a longer one.
type source string

const (
	orders       source = "orders"
	manyOrders   source = "many-orders"
	oneOrder     source = "one-order"
	storedOrders source = "stored-orders"
	fines        source = "fines"
)

const (
	openOrders     = 5000 // under way at once
	manyOpenOrders = 200_000
	orderSteps     = 5 // create, three updates, close
	items          = 100
	maxDelay       = 4 * openOrders // places that a late or repeated event falls behind
)

// event is what every contender reads from a record.
type event struct {
	Key    string `json:"key"`
	Seq    int64  `json:"seq"`
	Type   string `json:"type"`
	Amount int64  `json:"amount"`
	Item   int64  `json:"item"`
	// Sent is the time of publishing in Unix nanoseconds, at a steady rate.
	Sent int64 `json:"sent,omitempty"`

	line []byte // of a log, which is published as it is
}

var orderMachine = config.Machine{Name: "order", Initial: "new", Transitions: []statemachine.Transition{
	{Event: "create", From: []string{"new"}, To: "open"},
	{Event: "update", From: []string{"open"}, To: "open"},
	{Event: "close", From: []string{"open"}, To: "closed"},
}}

// orderKey scatters keys as random ids would. orderKeySQL is the same of i.
func orderKey(i int) string { return fmt.Sprintf("order-%08x", uint32(i)*2654435761) }

const orderKeySQL = `'order-' || lpad(to_hex(i::bigint * 2654435761 % 4294967296), 8, '0')`

// load returns the workload's machine and its events in their true order.
func (w workload) load(finesDir string) (config.Machine, []event, error) {
	n := max(w.events, w.prefix, w.batched)
	if w.source == fines {
		return readLog(finesDir, n)
	}
	random := rand.New(rand.NewPCG(1, 2))
	var next func() (key string, seq int64, last bool)
	switch w.source {
	case oneOrder:
		next = updates(random, 1, 0)
	case storedOrders:
		next = updates(random, w.stored, 1)
	case manyOrders:
		next = lifetimes(random, manyOpenOrders)
	default:
		next = lifetimes(random, openOrders)
	}
	events := make([]event, n)
	for i := range events {
		key, seq, last := next()
		e := event{Key: key, Seq: seq, Type: "update", Amount: 1 + random.Int64N(10_000), Item: random.Int64N(items)}
		if seq == 1 {
			e.Type = "create"
		} else if last {
			e.Type = "close"
		}
		events[i] = e
	}
	return orderMachine, events, nil
}

// lifetimes steps a random one of the open orders, and replaces those that close.
func lifetimes(random *rand.Rand, open int) func() (string, int64, bool) {
	keys, seqs := make([]string, open), make([]int64, open)
	created := 0
	return func() (string, int64, bool) {
		i := random.IntN(open)
		if seqs[i] = seqs[i]%orderSteps + 1; seqs[i] == 1 {
			keys[i] = orderKey(created)
			created++
		}
		return keys[i], seqs[i], seqs[i] == orderSteps
	}
}

// updates steps a random one of n orders that start at base and never close.
func updates(random *rand.Rand, n int, base int64) func() (string, int64, bool) {
	steps := make([]int32, n)
	return func() (string, int64, bool) {
		i := random.IntN(n)
		steps[i]++
		return orderKey(i), base + int64(steps[i]), false
	}
}

func readLog(dir string, n int) (config.Machine, []event, error) {
	file, err := config.LoadMachines(filepath.Join(dir, "inorder.yaml"))
	if err != nil {
		return config.Machine{}, nil, err
	}
	log, err := eventfile.Open(filepath.Join(dir, "events.jsonl.gz"), nil, eventfile.Plain)
	if err != nil {
		return config.Machine{}, nil, err
	}
	defer log.Close()
	var events []event
	for len(events) < n {
		record, err := log.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return config.Machine{}, nil, err
		}
		e := event{line: slices.Clone(record.Value)}
		if err := json.Unmarshal(e.line, &e); err != nil {
			return config.Machine{}, nil, fmt.Errorf("line %d of the log: %w", log.Line(), err)
		}
		events = append(events, e)
	}
	if len(events) == 0 {
		return config.Machine{}, nil, errors.New("the log is empty")
	}
	machine, err := file.Machine("")
	return machine, events, err
}

// disordered delays 10% of the events, and sends 5% again later.
func disordered(events []event) []event {
	type arrival struct{ at, event int }
	random := rand.New(rand.NewPCG(3, 4))
	var arrivals []arrival
	for i := range events {
		at := i
		if random.IntN(100) < 10 {
			at += 1 + random.IntN(maxDelay)
		}
		if arrivals = append(arrivals, arrival{at, i}); random.IntN(100) < 5 {
			arrivals = append(arrivals, arrival{at + 1 + random.IntN(maxDelay), i})
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	mixed := make([]event, len(arrivals))
	for i, a := range arrivals {
		mixed[i] = events[a.event]
	}
	return mixed
}
