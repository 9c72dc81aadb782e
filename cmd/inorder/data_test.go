package main

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/testenv"
)

const sales = `
  - name: sales
    topics: [orders]
`

func TestMachineAddedLaterCatchesUpAndIsRebuiltAndDropped(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		settings := broker(t) + "store: " + store
		alone, both := newShell(t, settings, orders), newShell(t, settings, orders+sales)
		alone.ok("publish", eventsFile(t, "a 1 create", "b 1 create", "a 2 pay", "c 2 pay"))
		first := alone.start(nil, "run")
		alone.reaches("a", "paid 2")
		first.interrupt()
		first.exits(exitDone)

		alone.ok("rebuild", "--no-wait")
		alone.has(alone.ok("status", "--store-only"), "rebuild requested")
		alone.has(alone.ok("rebuild", "--cancel"), "cancelled")
		alone.has(alone.fails(exitFailed, "rebuild", "--cancel"), "no rebuild is under way")

		both.ok("publish", eventsFile(t, "a 3 ship"))
		second := both.start(nil, "run")
		current := func() bool {
			got := both.standings("--machine", "sales")
			return got["a"] == "active 3" && got["b"] == "active 1" && both.standings("--machine", "order")["a"] == "shipped 3"
		}
		both.eventually("both machines to be current", current)

		both.has(both.fails(exitUsage, "rebuild"), "name one of")
		both.has(both.ok("rebuild", "--machine", "sales", "--dry-run"), "would remove", "read 5 records again", "no OnRebuild hook")
		both.has(both.ok("rebuild", "--machine", "sales", "--json", "--note", "a bug"), `"done": true`)
		both.equal(current(), true)
		both.has(both.ok("export", "repairs", "--machine", "sales"), `"action":"rebuild"`, "a bug", "read 5 offsets again")

		both.pipe(`{"key":"z","state":"paid","seq":2}`, "import", "--machine", "order", "-")
		both.has(both.fails(exitFailed, "rebuild", "--machine", "order"), "could not be complete", "imported")

		both.has(both.fails(exitFailed, "drop", "sales"), "still declares")
		alone.has(alone.fails(exitFailed, "drop", "sale"), "no such machine", `"sales"`)
		alone.has(alone.ok("drop", "sales", "--dry-run"), "Would drop", "3 entities, 1 parked event")
		alone.has(alone.ok("drop", "sales"), "Dropped")
		alone.has(alone.ok("drop", "sales"), "dropped already")
		alone.ok("publish", eventsFile(t, "d 1 create"))
		alone.reaches("d", "created 1")
		second.interrupt()
		second.exits(exitDone)
		both.equal(both.standings("--machine", "sales"), map[string]string{})
		both.has(both.fails(exitFailed, "run"), "it was dropped")
		both.has(both.fails(exitFailed, "check", "--live"), "it was dropped")

		both.ok("migrate", "--rebind", "--machine", "sales")
		both.start(nil, "run")
		both.eventually("the machine to start afresh", current)
	})
}

func TestForgetCommand(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "", orders+sales)
		events := eventsFile(t, "ann 1 create", "ann 2 ship", "ann 4 pay", "bob 1 create")
		replay := func(machine string) string { return s.ok("replay", events, "--store", store, "--machine", machine) }
		replay("order")
		replay("sales")
		forget := func(args ...string) []string { return append([]string{"forget", "--store", store}, args...) }

		s.has(s.fails(exitUsage, forget("ann")...), "--all-machines")
		s.has(s.fails(exitFailed, forget("anne", "--all-machines")...), "no such entity", "--anyway")
		s.has(s.ok(forget("ann", "--machine", "order", "--dry-run")...), "Would forget", "1 entity, 1 parked event, 1 rejected event",
			`Machine "sales" has this key too`, "Kafka", "no OnForget hook")
		s.equal(parse[admin.Forgotten](s, s.ok(forget("ann", "--machine", "order", "--json", "--note", "ann asked")...)).Parked, int64(1))
		s.has(s.ok(forget("ann", "--all-machines")...), `again, the key in machine "order"`, `Forgot the key in machine "sales"`,
			`Machine "order" has no OnForget hook`, `Machine "sales" has no OnForget hook`)

		s.has(replay("order"), "forgotten 3")
		s.has(s.fails(exitFailed, "explain", "ann", "--store", store, "--machine", "order"), "was forgotten")
		repairs := s.ok("export", "repairs", "--store", store, "--machine", "order")
		s.has(repairs, "[key] asked")
		s.equal(strings.Contains(repairs, "ann"), false)
		s.equal(s.standings("--store", store, "--machine", "sales"), map[string]string{"bob": "active 1"})
	})
}

func TestForgetLeavesEachMachineItsRequestAndNeverDropsTheHook(t *testing.T) {
	t.Parallel()
	url := sqliteURL(t)
	s := newShell(t, "store: "+url, orders+sales)
	s.ok("migrate")
	file, err := config.LoadMachines(s.config)
	testenv.Check(t, err)
	db, err := sqlitestore.Open(t.Context(), strings.TrimPrefix(url, "sqlite:"))
	testenv.Check(t, err)
	defer db.Close()
	serve := func(withHooks bool) (asked []string) {
		c, err := consumer.New(consumer.Config{Machines: file.Machines, Store: db, Logger: slog.New(slog.DiscardHandler),
			Source: &feed.Source{Topic: "orders", Next: func() (stream.Record, error) { return stream.Record{}, io.EOF }}})
		testenv.Check(t, err)
		for _, m := range file.Machines {
			if withHooks {
				c.OnForget(m.Name, func(_ context.Context, key string, _ *consumer.Write) error {
					asked = append(asked, m.Name+" "+key)
					return nil
				})
			}
		}
		testenv.Check(t, c.Run(t.Context()))
		return asked
	}
	serve(true)
	waiting := s.start(nil, "forget", "ann", "--all-machines", "--anyway")
	s.eventually("both requests", func() bool {
		return strings.Contains(s.ok("export", "repairs", "--machine", "order"), "ann") && strings.Contains(s.ok("export", "repairs", "--machine", "sales"), "ann")
	})
	waiting.interrupt()
	waiting.exits(exitFailed)
	serve(false)
	s.has(s.ok("status"), "keeps failing", "no OnForget hook")
	s.equal(serve(true), []string{"order ann", "sales ann"})
	s.has(s.ok("status"), "Nothing needs attention")
}

func TestPruneCoversAllMachinesAndKeptRecordsOnRequest(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "store: "+store, orders+sales)
		events := write(t, "events.jsonl", lines("a 1 create", "a 2 ship")+`{"key":"a","type":"pay"}`+"\n")
		s.ok("replay", events, "--store", store, "--machine", "order")
		s.ok("replay", events, "--store", store, "--machine", "sales")
		s.has(s.ok("prune", "--older-than", "1us"), `2 history rows and 1 violation of machine "order"`, `2 history rows and 0 violations of machine "sales"`)
		s.equal(strings.Count(s.ok("export", "rejected", "--machine", "order"), "\n"), 2)
		s.has(s.ok("prune", "--older-than", "1us", "--rejected", "--malformed", "--dry-run"), "Would remove 0 history rows, 1 rejected event, 1 malformed record")
		s.ok("prune", "--older-than", "1us", "--rejected", "--malformed")
		s.equal(s.ok("export", "rejected", "--machine", "order"), "")
	})
}
