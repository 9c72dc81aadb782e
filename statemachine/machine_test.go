package statemachine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/looplab/fsm"
)

func move(event, from, to string) Transition {
	return Transition{Event: event, From: strings.Split(from, ","), To: to}
}

func fine() Definition {
	return Definition{Name: "fine", Initial: "new", Ignore: []string{"note"}, Transitions: []Transition{
		move("Create Fine", "new", "open"),
		move("pay", "open", "open"),
		move("send", "open", "sent out"),
		move("pay", "sent out", "closed"),
	}}
}

func compile(tb testing.TB, d Definition) *Machine {
	tb.Helper()
	m, err := New(d)
	if err != nil {
		tb.Fatal(err)
	}
	return m
}

func TestNext(t *testing.T) {
	m := compile(t, fine())
	for _, c := range []struct {
		state, event, to string
		verdict          Verdict
	}{
		{"new", "Create Fine", "open", Legal},
		{"open", "pay", "open", Legal},
		{"sent out", "pay", "closed", Legal},
		{"closed", "pay", "closed", Illegal},
		{"open", "note", "open", Ignored},
		{"gone", "note", "gone", Ignored},
		{"open", "Pay", "open", UnknownEvent},
		{"gone", "what", "gone", UnknownEvent},
		{"gone", "pay", "gone", UnknownState},
	} {
		if to, v := m.Next(c.state, c.event); to != c.to || v != c.verdict {
			t.Errorf("Next(%q, %q) = %q, %v; want %q, %v", c.state, c.event, to, v, c.to, c.verdict)
		}
		if n := testing.AllocsPerRun(10, func() { m.Next(c.state, c.event) }); n != 0 {
			t.Errorf("Next(%q, %q) allocates", c.state, c.event)
		}
	}
}

func TestMachineSharesNoMemory(t *testing.T) {
	d := fine()
	m := compile(t, d)
	d.Transitions[0].From[0] = "x"
	m.Transitions()[0].From[0] = "x"
	m.States()[0] = "x"
	m.Events()[0] = "x"
	got := fmt.Sprintf("%s %s %q %q %v", m.Name(), m.Initial(), m.States(), m.Events(), m.Transitions()[0])
	if want := `fine new ["new" "open" "sent out" "closed"] ["Create Fine" "pay" "send"] {Create Fine [new] open [] 0s}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFaults(t *testing.T) {
	add := func(moves ...Transition) func(*Definition) {
		return func(d *Definition) { d.Transitions = append(d.Transitions, moves...) }
	}
	for _, c := range []struct {
		change func(*Definition)
		path   string
		kind   error
	}{
		{func(d *Definition) { d.Name = "" }, "name", ErrMissing},
		{func(d *Definition) { d.Initial = "" }, "initial", ErrMissing},
		{func(d *Definition) { d.Initial = "nwe" }, "initial", ErrUnreachable},
		{func(d *Definition) { d.Transitions = nil }, "transitions", ErrMissing},
		{func(d *Definition) { d.Transitions[1].From = nil }, "transitions[1].from", ErrMissing},
		{func(d *Definition) { d.Ignore = []string{"a", "pay"} }, "ignore[1]", ErrIgnored},
		{func(d *Definition) { d.Ignore = []string{""} }, "ignore[0]", ErrMissing},
		{add(move(strings.Repeat("e", MaxName+1), "new", "a")), "transitions[4].event", ErrBadName},
		{add(move("e", "new,a\x00", "a")), "transitions[4].from[1]", ErrBadName},
		{add(move("e", "new", "\xff")), "transitions[4].to", ErrBadName},
		{add(move("pay", "new,open", "closed")), "transitions[4].from[1]", ErrAmbiguous},
		{add(move("e", "b", "c"), move("e", "open,a", "b"), move("f", "x", "a")), "transitions[6].from[0]", ErrUnreachable},
		{add(move("e", "a", "b"), move("e", "b", "a")), "transitions[4].from[0]", ErrUnreachable},
	} {
		d := fine()
		c.change(&d)
		_, err := New(d)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Path != c.path || !errors.Is(err, c.kind) {
			t.Errorf("got %v; want %s: %v", err, c.path, c.kind)
		}
	}
}

// random returns a valid machine in which about half the pairs are legal.
func random(rng *rand.Rand, states, events int) Definition {
	d := Definition{Name: "random", Initial: "0"}
	for s := range states {
		d.Transitions = append(d.Transitions, move("next", fmt.Sprint(s), fmt.Sprint(s+1)))
		for e := range events {
			if rng.IntN(2) == 0 {
				d.Transitions = append(d.Transitions, move(fmt.Sprint(e), fmt.Sprint(s), fmt.Sprint(rng.IntN(states))))
			}
		}
	}
	return d
}

func TestTableAgreesWithFSMOnEveryPair(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		d := random(rng, 1+rng.IntN(12), rng.IntN(12))
		m := compile(t, d)
		var events fsm.Events
		for _, tr := range d.Transitions {
			events = append(events, fsm.EventDesc{Name: tr.Event, Src: tr.From, Dst: tr.To})
		}
		for _, state := range m.States() {
			for _, event := range m.Events() {
				model := fsm.NewFSM(state, events, nil)
				legal := model.Can(event)
				_ = model.Event(t.Context(), event)
				if to, v := m.Next(state, event); to != model.Current() || (v == Legal) != legal {
					t.Fatalf("seed %d: Next(%q, %q) = %q, %v; fsm says %q, %v", seed, state, event, to, v, model.Current(), legal)
				}
			}
		}
	}
}

func TestNamesStayTextInDiagrams(t *testing.T) {
	for _, c := range []struct{ name, mermaid, dot string }{
		{"Wait - Usér", "Wait #45; Usér", "Wait - Usér"},
		{"in_call.v2", "in_call.v2", "in_call.v2"},
		{`a"] \N`, "a#34;#93; #92;N", `a\"] \\N`},
		{"<b>&lt;", "#60;b#62;#38;lt#59;", "<b>&amp;lt;"},
		{"a\n\x1b", "a#92;n#92;x1b", `a\\n\\x1b`},
		{"[*] %% _a_:", "#91;#42;#93; #37;#37; #95;a#95;#58;", "[*] %% _a_:"},
		{"direction LR", "direction#32;LR", "direction LR"},
	} {
		m := compile(t, Definition{Name: c.name, Initial: c.name, Transitions: []Transition{{Event: c.name, From: []string{c.name}, To: c.name}}})
		lines := strings.Split(m.Mermaid()+m.DOT(), "\n")
		for _, want := range []string{
			`    state "` + c.mermaid + `" as s0`,
			`    s0 --> s0: ` + c.mermaid,
			`digraph "` + c.dot + `" {`,
			`    s0 [label="` + c.dot + `"];`,
			`    s0 -> s0 [label="` + c.dot + `"];`,
		} {
			if !slices.Contains(lines, want) {
				t.Errorf("no line %q in %q", want, lines)
			}
		}
	}
}

func TestParallelEventsShareAnArrow(t *testing.T) {
	m := compile(t, Definition{Name: "m", Initial: "a", Transitions: []Transition{move("x", "a,a", "a"), move("y", "a", "a")}})
	if !strings.HasSuffix(m.Mermaid(), "s0 --> s0: x<br>y\n") || !strings.Contains(m.DOT(), `[label="x\ny"]`) {
		t.Error(m.Mermaid(), m.DOT())
	}
}

func BenchmarkNext(b *testing.B) {
	m := compile(b, fine())
	for b.Loop() {
		m.Next("sent out", "pay")
	}
}

func BenchmarkNew300By300(b *testing.B) {
	d := random(rand.New(rand.NewPCG(1, 0)), 300, 300)
	for b.Loop() {
		compile(b, d)
	}
}
