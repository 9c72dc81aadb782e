package simulation

import (
	"slices"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

const (
	machineName = "door"
	initial     = "shut"
	gapTimeout  = 600 * time.Millisecond
)

// release is a version of the service. The second adds the state "locked".
type release int

const (
	oldRelease release = iota + 1
	newRelease
)

func (w *world) declare(r release) config.Machine {
	m := config.Machine{
		Name: machineName, Topics: []string{topic}, Initial: initial, Ignore: []string{"note"},
		Transitions: []statemachine.Transition{
			{Event: "open", From: []string{"shut"}, To: "ajar"},
			{Event: "close", From: []string{"ajar"}, To: "shut"},
			{Event: "knock", From: []string{"shut"}, To: "shut"},
			{Event: "knock", From: []string{"ajar"}, To: "ajar"},
		},
		Sequence: config.Sequence{Mode: w.mode},
	}
	if r == newRelease {
		m.Transitions = append(m.Transitions,
			statemachine.Transition{Event: "lock", From: []string{"shut"}, To: "locked"},
			statemachine.Transition{Event: "unlock", From: []string{"locked"}, To: "shut"})
	}
	if !w.anonymous {
		m.Fields.ID = []string{"body.id"}
	}
	if w.holdsIllegal {
		m.OnIllegal = config.Hold
	}
	if w.mode == sequence.Dense {
		m.Sequence.GapTimeout = gapTimeout
	}
	if w.skipsGaps {
		m.Sequence.OnGapTimeout = config.Skip
	}
	return m
}

type move struct{ state, event string }

// moves is the model's own copy of the machine.
var moves = map[move]string{
	{"shut", "open"}: "ajar", {"ajar", "close"}: "shut", {"shut", "knock"}: "shut", {"ajar", "knock"}: "ajar",
	{"shut", "lock"}: "locked", {"locked", "unlock"}: "shut",
}

var handled = map[string]bool{"open": true, "close": true}

// verdicts returns what may become of an event whose turn it is: "applied",
// "ignored", the reason for a rejection, or "waits:" and the kind of wait.
func (w *world) verdicts(r release, state string, e *event) []string {
	_, legal := moves[move{state, e.typ}]
	switch {
	case e.typ == "note":
		return []string{"ignored"}
	case r == oldRelease && (state == "locked" || e.typ == "lock" || e.typ == "unlock"):
		return []string{"waits:unknown_event"}
	case !legal && w.holdsIllegal:
		return []string{"waits:illegal_transition"}
	case !legal:
		return []string{"illegal_transition"}
	}
	verdict, troubled := map[fate]string{rejects: "handler", holds: "waits:hold", misses: "exec_one", fails: "waits:retry"}[e.fate]
	switch {
	case !troubled:
		return []string{"applied"}
	case e.cured():
		return []string{verdict, "applied"} // its handler may have run before the cure
	}
	return []string{verdict}
}

// cured says that an operator has removed the cause of a rejection or a hold.
func (e *event) cured() bool { return e.door.retries > 0 && (e.fate == rejects || e.fate == holds) }

// excuse returns why an entity may go on waiting once all faults have ended, or "".
func (w *world) excuse(d *door, l *ledger) string {
	if len(l.parked) == 0 {
		return ""
	}
	head, kind := l.parked[0].event, l.wait
	if w.upgrades && kind == "unknown_event" { // where both releases hold it, the last to look names the wait
		kind = "illegal_transition"
	}
	switch {
	case l.unseen:
		if d.unknowable && kind == "retry" {
			return "lookup"
		}
	case w.mode == sequence.Dense && head.seq < 1:
		if kind == "below_first" {
			return kind
		}
	case w.mode == sequence.Dense && head.seq > l.last+1:
		if kind == "gap_timeout" && !w.skipsGaps {
			w.requireOffered(d, l.last+1, head.seq-1)
			return kind
		}
	case kind == "hold" && head.fate == holds: // whatever the state has become, only an operator ends that
		return kind
	case slices.Contains(w.verdicts(newRelease, l.state, head), "waits:"+kind):
		return kind
	}
	return ""
}

func (w *world) requireOffered(d *door, from, to int64) {
	for n := from; n <= to && w.backfills; n++ {
		if !d.offered[n] {
			w.fail("gap: number %d of %s was given up on, but the hook never answered for it", n, d.key)
		}
	}
}
