package simulation

import (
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
	w.declareWorkflow(r, &m)
	if w.renames {
		w.declareRenames(r, &m)
	}
	if !w.anonymous {
		m.Fields.ID = []string{"body.id"}
	}
	if m.OnIllegal = config.Reject; w.holdsIllegal {
		m.OnIllegal = config.Hold
	} else if w.defers {
		m.OnIllegal = config.Defer
	}
	if w.mode == sequence.Dense || w.defers {
		m.Sequence.GapTimeout = gapTimeout
	}
	if w.skipsGaps {
		m.Sequence.OnGapTimeout = config.Skip
	}
	return m
}

func (w *world) declareWorkflow(r release, m *config.Machine) {
	if w.sourced {
		m.Fields.Source = []string{"body.source"}
	}
	if w.chooses {
		m.Transitions[0].Or, m.Transitions[1].From = []string{"wide"}, []string{"ajar", "wide"}
	}
	if w.defers {
		m.Final = []string{"wrecked"}
		m.Transitions = append(m.Transitions, statemachine.Transition{Event: "wreck", From: []string{"*"}, To: "wrecked"})
	}
	for _, at := range timedMoves {
		if w.timed && (w.chooses || at.state != "wide") {
			m.Transitions = append(m.Transitions, statemachine.Transition{Event: at.event, From: []string{at.state}, To: moves[at], After: w.after(r, at)})
		}
	}
}

// revision is a difference between the releases' deadlines.
type revision int

const (
	noDeadlines revision = iota + 1
	otherTimes
	moreDeadlines
)

var timedMoves = []move{{"ajar", "creak"}, {"ajar", "swing"}, {"wide", "swing"}, {"shut", "rust"}, {"shut", "creak"}}

// after returns the time of a deadline, or 0 if the release has no such deadline.
func (w *world) after(r release, at move) time.Duration {
	ms := map[move]time.Duration{{"ajar", "creak"}: 40, {"ajar", "swing"}: 350, {"wide", "swing"}: 90, {"shut", "rust"}: 500}[at]
	switch {
	case !w.timed:
		return 0
	case r == newRelease:
	case w.formerly == noDeadlines:
		return 0
	case w.formerly == otherTimes && ms > 0:
		ms = 600 - ms
	case w.formerly == moreDeadlines && at == move{"shut", "creak"}:
		ms = 200
	}
	return ms * time.Millisecond
}

type move struct{ state, event string }

// moves is the model's own copy of the machine.
var moves = map[move]string{
	{"shut", "open"}: "ajar", {"ajar", "close"}: "shut", {"shut", "knock"}: "shut", {"ajar", "knock"}: "ajar",
	{"shut", "lock"}: "locked", {"locked", "unlock"}: "shut", {"wide", "close"}: "shut",
	{"ajar", "creak"}: "ajar", {"ajar", "swing"}: "shut", {"wide", "swing"}: "shut", {"shut", "rust"}: "shut", {"shut", "creak"}: "shut",
	{"shut", "wreck"}: "wrecked", {"ajar", "wreck"}: "wrecked", {"wide", "wreck"}: "wrecked", {"locked", "wreck"}: "wrecked",
}

var handled = map[string]bool{"open": true, "close": true, "swing": true, "rust": true}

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
	case !legal && w.defers && state != "wrecked":
		return []string{"waits:deferred"}
	case !legal:
		return []string{"illegal_transition"}
	}
	verdict, troubled := map[fate]string{rejects: "handler", holds: "waits:hold", strays: "waits:hold", misses: "exec_one", fails: "waits:retry"}[e.fate]
	switch {
	case !troubled:
		return []string{"applied"}
	case e.cured():
		return []string{verdict, "applied"} // its handler may have run before the cure
	}
	return []string{verdict}
}

// cured says that an operator has removed the cause of a rejection or a hold.
func (e *event) cured() bool { return e.door.retries > 0 && (e.fate == rejects || e.isHeld()) }

func (e *event) isHeld() bool { return e.fate == holds || e.fate == strays }
