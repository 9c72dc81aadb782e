package main

import "testing"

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
