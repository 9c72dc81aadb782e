package main

import (
	"strings"
	"testing"
)

const fulfilment = `
  - name: order
    topics: [orders, users]
    initial: new
    fields: {source: record.topic}
    transitions:
      - {event: create, from: new, to: unpaid}
      - {event: pay, from: unpaid, to: paid}
      - {event: expire, from: unpaid, to: expired, after: 15m}
      - {event: ship, from: paid, to: shipped}
`

// topicFiles returns a file for each topic, the payments first.
func topicFiles(t *testing.T) []string {
	return []string{
		write(t, "users.jsonl", lines("done 1 pay", "early 1 pay", "gap 2 pay")),
		write(t, "orders.jsonl", lines("done 1 create", "done 2 ship", "gap 1 create", "gap 2 ship")),
	}
}

func TestAWorkflowIsReplayedExplainedRepairedAndMoved(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "store: "+store, fulfilment)
		s.has(s.ok(append([]string{"replay", "--store", store}, topicFiles(t)...)...), "applied 4", "parked 3", "entities 3", "shipped 1", "early_event 3")
		s.has(s.ok("status"), "deferred 2", `users: "pay" awaits state "unpaid"`, "users: missing number 1", "Nothing needs attention")
		s.has(s.ok("explain", "gap"), `Source "users" waits for number 1`, `The deadline "expire" is due at`, "SOURCE AT users - orders 1",
			`orders: "ship" awaits state "paid"`, "orders 1 create applied", "skip --machine=order --source=users gap")

		s.has(s.ok("skip", "gap", "--dry-run"), "gap users: give up on number 1")
		s.has(s.ok("skip", "gap", "--source", "orders", "--dry-run"), `gap orders: give up on event 2 ("ship")`)
		s.has(s.ok("skip", "--state", "unpaid", "--dry-run"), "2 sources of 1 entity")
		s.has(s.ok("reset", "done", "--source-base64", "dXNlcnM="), "done users: start the numbering afresh")
		s.has(s.fails(exitUsage, "reset", "done"), "name the source to reset")

		exported, other := s.ok("export", "entities"), sqliteURL(t)
		s.has(s.pipe(exported, "import", "-", "--store", other), "Created 3 entities")
		s.has(s.ok("export", "entities", "--store", other), `{"key":"done","seq":2,"state":"shipped","source":"orders"}`)
	})
}

func TestCompareTellsSourcesApart(t *testing.T) {
	t.Parallel()
	const machine = `
  - name: customer
    topics: [orders]
    fields: {key: body.customer, source: body.order}
    sequence: {mode: increasing}
    initial: known
    transitions: [{event: buy, from: known, to: known}]
`
	var events strings.Builder
	for _, order := range "abcdef" { // more than an entity's row holds
		events.WriteString(`{"customer":"c","order":"` + string(order) + `","type":"buy","seq":1,"version":1}` + "\n")
	}
	events.WriteString(`{"customer":"c","order":"f","type":"buy","seq":2,"version":7}` + "\n" + `{"customer":"same","order":"a","type":"buy","seq":1,"version":1}`)
	s := newShell(t, "", machine)
	other := newShell(t, "", strings.Replace(machine, "body.order}", "body.order, seq: body.version}", 1))
	s.has(s.ok("replay", write(t, "e.jsonl", events.String()), "--compare", other.config), "1 entity ends differently. customer c known, f at 2 -> known, f at 7")
}

func TestRunRaisesTheDeadlinesOfAMachineWithNoTopic(t *testing.T) {
	t.Parallel()
	const machine = `
  - name: trial
    initial: active
    transitions: [{event: lapse, from: active, to: lapsed, after: 1ms}]
`
	s := newShell(t, "store: "+sqliteURL(t), machine)
	s.pipe("key,state\nt,active\n", "import", "-")
	s.eventually("the deadline to be due", func() bool { return strings.Contains(s.ok("explain", "t"), "It is lagging") })
	s.has(s.ok("status"), "due deadlines 1 lagging, 0 delayed")
	p := s.start(strings.NewReader(""), "run")
	s.reaches("t", "lapsed <nil>")
	p.interrupt()
	p.exits(exitDone)
	s.has(s.ok("explain", "t"), "lapse (deadline) applied active -> lapsed")
	s.has(s.ok("run", "--until-idle", "0s"), "applied 0")
}

func TestExplainGivesTheLagThatADeadlineWaitsFor(t *testing.T) {
	t.Parallel()
	s := newShell(t, broker(t)+"store: "+sqliteURL(t), strings.Replace(fulfilment, "15m", "1ms", 1))
	s.pipe(lines("first 1 pay"), "publish", "-", "--topic", "users")
	s.ok("run", "--until-idle", "0s")
	s.pipe("key,state,source,seq\no,unpaid,orders,1\n", "import", "-")
	s.pipe(lines("o 1 pay"), "publish", "-", "--topic", "users")
	s.eventually("the lag to be given", func() bool { return strings.Contains(s.ok("explain", "o"), "The group is 1 record behind.") })
}

func TestMistakenNamesAreRefusedAndHintsNameTheMachine(t *testing.T) {
	t.Parallel()
	store := sqliteURL(t)
	s := newShell(t, "store: "+store, fulfilment+"  - name: view\n")
	s.ok(append([]string{"replay", "--machine", "order", "--store", store}, topicFiles(t)...)...)
	s.has(s.ok("status"), "explain --machine=order KEY")

	const noSource = `no source "typo"; its sources are its topics, ["orders" "users"]`
	s.has(s.fails(exitFailed, "import", "--machine", "order", write(t, "rows.csv", "key,state,source,seq\nk,paid,typo,1\n")), "rows.csv:2:", noSource)
	s.has(s.fails(exitUsage, "skip", "--machine", "order", "--source", "typo", "gap"), noSource)
	s.has(s.fails(exitUsage, "skip", "--machine", "order", "--source", "typo", "--reason", "gap"), noSource)
	s.has(s.fails(exitUsage, "skip", "--machine", "order", "--state", "unpayd"), `no state "unpayd"`)
	s.has(s.ok("skip", "--machine", "order", "--state", "shipped"), "No entity matches")

	retired := newShell(t, "store: "+store, strings.Replace(fulfilment, "[orders, users]", "[orders]", 1))
	s.has(retired.ok("skip", "gap", "--source", "users", "--dry-run"), "give up on number 1")
}
