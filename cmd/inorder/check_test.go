package main

import (
	"strings"
	"testing"
)

const workflows = `
  - name: order
    topics: [orders, payments]
    initial: new
    final: [paid, gone]
    fields: {source: record.topic}
    transitions:
      - {event: create, from: new, to: unpaid}
      - {event: pay, from: unpaid, to: [unpaid, paid]}
      - {event: expire, from: "*", to: gone, after: 30d}
  - name: view
`

func TestCheckAndGraphShowWorkflows(t *testing.T) {
	s := newShell(t, "", workflows)
	s.has(s.ok("check"),
		"machine order: 4 states, 3 event types, mode dense, 2 final states, 2 deadlines, source record.topic, on_illegal defer",
		"machine view: no transitions, so every event type is legal, mode dense")
	s.has(s.ok("graph", "--machine", "order"), "s1 --> s2: pay", "s0 --> s3: expire (after 30d)", "s1 --> s3: expire (after 30d)", "s3 --> [*]")
	s.has(s.ok("graph", "--machine", "view", "--format", "dot"), `s0 -> s0 [label="any event"]`)
	s.has(newShell(t, "", workflows+"    ignore: *\n").fails(exitFailed, "check"), "inorder.yaml:", `write "*" in quotes`)
}

func TestCheckWarnsOfDeadEndsAndIdleDeadlines(t *testing.T) {
	const sound = `
  - name: booking
    initial: open
    final: [gone]
    transitions:
      - {event: pay, from: open, to: [open, paid]}
      - {event: use, from: paid, to: paid}
      - {event: remind, from: open, to: open, after: 8s}
      - {event: expire, from: open, to: gone, after: 20s}
      - {event: purge, from: "*", to: gone, after: 30d}
`
	for _, c := range []struct{ from, to, want string }{
		{"", "", ""},
		{"[open, paid]", "[paid, payd]", `state "payd" is not final, and has no way out but by "*"`},
		{`purge, from: "*", to: gone, after: 30d`, "purge, from: open, to: gone", `state "paid" is not final, and has no way out`},
		{"to: open, after", "to: paid, after", `the deadline "expire" never fires in state "open": "remind" comes first, and leaves the state`},
	} {
		s := newShell(t, "", strings.Replace(sound, c.from, c.to, 1))
		_, warnings, _ := strings.Cut(s.ok("check"), "warning: ")
		s.equal(strings.TrimSpace(warnings), c.want)
	}
}
