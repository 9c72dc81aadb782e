package statemachine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func choice(event, from, to string, after time.Duration) Transition {
	targets := strings.Split(to, ",")
	return Transition{Event: event, From: strings.Split(from, ","), To: targets[0], Or: targets[1:], After: after}
}

func workflow() Definition {
	return Definition{Name: "order", Initial: "new", Final: []string{"sent", "gone"}, Ignore: []string{"*"}, Transitions: []Transition{
		move("create", "new", "unpaid"),
		choice("pay", "unpaid", "unpaid,paid", 0),
		choice("expire", "unpaid", "gone", 48*time.Hour),
		choice("remind", "unpaid", "unpaid", 15*time.Minute),
		move("cancel", "*", "gone"),
		move("cancel", "paid", "paid"),
		move("send", "paid", "sent"),
	}}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// answers is all that a machine says of a pair.
func answers(m *Machine, state, event string) string {
	to, v := m.Next(state, event)
	return fmt.Sprintln(to, v, m.Targets(state, event), m.AllowsLater(state, event), m.Awaited(state, event))
}

func TestWorkflow(t *testing.T) {
	m := compile(t, workflow())
	for pair, want := range map[[2]string]string{
		{"unpaid", "pay"}:  "unpaid legal [unpaid paid] true [unpaid]",
		{"new", "send"}:    "new illegal [] true [paid]",
		{"new", "create"}:  "unpaid legal [unpaid] false []",
		{"new", "cancel"}:  "gone legal [gone] true [unpaid paid]",
		{"paid", "cancel"}: "paid legal [paid] true [paid]",
		{"paid", "pay"}:    "paid illegal [] false []",
		{"gone", "cancel"}: "gone illegal [] false []",
		{"new", "other"}:   "new ignored [] false []",
		{"*", "cancel"}:    "* unknown state [] false []",
	} {
		same(t, answers(m, pair[0], pair[1]), want+"\n")
		same(t, testing.AllocsPerRun(10, func() {
			m.Next(pair[0], pair[1])
			m.Targets(pair[0], pair[1])
			m.AllowsLater(pair[0], pair[1])
			m.Deadlines(pair[0])
			m.IsFinal(pair[0])
		}), 0.0)
	}
	same(t, m.Deadlines("unpaid"), []Deadline{{"remind", 15 * time.Minute}, {"expire", 48 * time.Hour}})
	same(t, len(m.Deadlines("paid"))+len(m.Deadlines("what")), 0)
	same(t, []bool{m.HasDeadlines(), m.IsFinal("gone")}, []bool{true, true})
	same(t, []bool{compile(t, fine()).HasDeadlines(), m.IsFinal("paid"), m.IsFinal("what"), m.AllowsAll()}, make([]bool, 4))
	m.Transitions()[1].Or[0] = "x"
	same(t, m.Transitions(), workflow().Transitions)
}

func TestProjection(t *testing.T) {
	m := compile(t, Definition{Name: "view", Ignore: []string{"ping"}})
	same(t, fmt.Sprintln(m.AllowsAll(), m.Initial(), m.States(), m.Events(), m.Moves()), "true active [active] [] []\n")
	same(t, answers(m, "active", "anything"), "active legal [active] true [active]\n")
	same(t, answers(m, "active", "ping"), "active ignored [] false []\n")
	same(t, answers(m, "paid", "anything"), "paid unknown state [] false []\n")
	if !strings.HasSuffix(m.Mermaid(), "s0 --> s0: any event\n") {
		t.Error(m.Mermaid())
	}
}

func TestWorkflowFaults(t *testing.T) {
	add := func(moves ...Transition) func(*Definition) {
		return func(d *Definition) { d.Transitions = append(d.Transitions, moves...) }
	}
	final := func(state string) func(*Definition) {
		return func(d *Definition) { d.Final = append(d.Final, state) }
	}
	for _, c := range []struct {
		change func(*Definition)
		path   string
		kind   error
	}{
		{add(move("e", "new,gone", "paid")), "transitions[7].from[1]", ErrFinal},
		{add(move("e", "gone", "gone")), "transitions[7].from[0]", ErrFinal},
		{final("lost"), "final[2]", ErrFinal},
		{final("new"), "final[2]", ErrFinal},
		{final("sent"), "final[2]", ErrRepeated},
		{final("*"), "final[2]", ErrWildcard},
		{add(choice("e", "new", "a,b,a", 0)), "transitions[7].to[2]", ErrRepeated},
		{add(choice("e", "new", ",b", 0)), "transitions[7].to[0]", ErrMissing},
		{add(choice("pay", "unpaid", "paid,unpaid", 0)), "transitions[7].from[0]", ErrAmbiguous},
		{add(choice("pay", "unpaid", "unpaid", 0)), "transitions[7].from[0]", ErrAmbiguous},
		{add(choice("expire", "unpaid", "gone", time.Hour)), "transitions[7].from[0]", ErrAmbiguous},
		{add(move("cancel", "*", "sent")), "transitions[7].from[0]", ErrAmbiguous},
		{add(choice("e", "new", "a", -time.Hour)), "transitions[7].after", ErrDeadline},
		{add(choice("e", "new", "a", time.Millisecond-1)), "transitions[7].after", ErrDeadline},
		{add(move("e", "new,*", "a")), "transitions[7].from[1]", ErrWildcard},
		{add(move("*", "new", "a")), "transitions[7].event", ErrWildcard},
		{add(move("e", "new", "*")), "transitions[7].to", ErrWildcard},
		{add(move("cancel", "new,unpaid", "gone")), "transitions[4].from[0]", ErrWildcard},
		{func(d *Definition) { d.Initial = "*" }, "initial", ErrWildcard},
		{func(d *Definition) { *d = Definition{Name: "view", Ignore: []string{"a", "*"}} }, "ignore[1]", ErrWildcard},
		{func(d *Definition) { *d = Definition{Name: "view", Final: []string{"active"}} }, "final[0]", ErrFinal},
		{add(move("e", "piad", "sent")), "transitions[7].from[0]", ErrUnreachable},
		{add(move("e", "new,unpaid,paid", "gone"), move("e", "*", "a")), "transitions[4].from[0]", ErrUnreachable},
	} {
		d := workflow()
		c.change(&d)
		_, err := New(d)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Path != c.path || !errors.Is(err, c.kind) {
			t.Errorf("got %v; want %s: %v", err, c.path, c.kind)
		}
	}
}

func TestWorkflowDiagrams(t *testing.T) {
	m := compile(t, workflow())
	_, arrows, _ := strings.Cut(m.Mermaid(), "[*] --> s0\n")
	same(t, arrows, `    s0 --> s1: create
    s1 --> s1: pay<br>remind (after 15m)
    s1 --> s2: pay
    s1 --> s3: expire (after 2d)<br>cancel
    s0 --> s3: cancel
    s2 --> s2: cancel
    s2 --> s4: send
    s3 --> [*]
    s4 --> [*]
`)
	for _, want := range []string{`s2 [label="paid"];`, `s3 [label="gone", peripheries=2];`, `s1 -> s3 [label="expire (after 2d)\ncancel"];`} {
		if !strings.Contains(m.DOT(), want) {
			t.Errorf("no %s in %s", want, m.DOT())
		}
	}
}

// eachWorkflow calls check with several hundred sparse machines, which have
// choices, deadlines, final states and "*".
func eachWorkflow(t *testing.T, check func(Definition, *Machine)) {
	valid := 0
	for seed := range uint64(1500) {
		rng := rand.New(rand.NewPCG(seed, 1))
		d := Definition{Name: fmt.Sprint("seed ", seed), Initial: "0"}
		states, used := 1, map[[2]string]bool{}
		for range 1 + rng.IntN(14) {
			tr := move(fmt.Sprint("e", rng.IntN(8)), fmt.Sprint(rng.IntN(states)), "")
			if rng.IntN(10) == 0 {
				tr.From[0] = "*"
			}
			if pair := [2]string{tr.Event, tr.From[0]}; !used[pair] {
				used[pair] = true
				to := rng.IntN(states + 1)
				if tr.To = fmt.Sprint(to); to == states {
					states++
				} else if rng.IntN(3) == 0 {
					tr.Or = []string{fmt.Sprint(states)}
					states++
				}
				tr.After = time.Duration(rng.IntN(3)) * time.Second
				d.Transitions = append(d.Transitions, tr)
			}
		}
		if rng.IntN(2) == 0 {
			d.Final = []string{fmt.Sprint(states - 1)}
		}
		if m, err := New(d); err == nil {
			valid++
			if check(d, m); t.Failed() {
				t.Fatalf("in %+v", d)
			}
		}
	}
	if valid < 500 {
		t.Errorf("only %d machines were valid", valid)
	}
}

func TestAllowsLaterAgreesWithASearch(t *testing.T) {
	eachWorkflow(t, func(_ Definition, m *Machine) {
		moves := m.Moves()
		for _, state := range m.States() {
			reached := map[string]bool{}
			for range m.States() {
				for _, move := range moves {
					reached[move.To] = reached[move.To] || move.From == state || reached[move.From]
				}
			}
			for _, event := range m.Events() {
				var want []string
				for _, later := range m.States() {
					if _, v := m.Next(later, event); reached[later] && v == Legal {
						want = append(want, later)
					}
				}
				same(t, m.AllowsLater(state, event), want != nil)
				same(t, m.Awaited(state, event), want)
			}
		}
	})
}

func TestWildcardAgreesWithItsExpansion(t *testing.T) {
	eachWorkflow(t, func(d Definition, m *Machine) {
		spelled := d
		spelled.Transitions = slices.Clone(d.Transitions)
		for i, tr := range d.Transitions {
			if tr.From[0] == "*" {
				spelled.Transitions[i].From = slices.DeleteFunc(m.States(), func(state string) bool {
					return slices.Contains(d.Final, state) || slices.ContainsFunc(d.Transitions, func(own Transition) bool {
						return own.Event == tr.Event && own.From[0] == state
					})
				})
			}
		}
		want := compile(t, spelled)
		same(t, m.Moves(), want.Moves())
		for _, state := range m.States() {
			same(t, m.Deadlines(state), want.Deadlines(state))
			for _, event := range m.Events() {
				same(t, m.Targets(state, event), want.Targets(state, event))
				same(t, m.AllowsLater(state, event), want.AllowsLater(state, event))
			}
		}
	})
}
