package statemachine

import (
	"errors"
	"strings"
	"testing"
)

func pairs(text string) map[string]string {
	names := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		old, name, _ := strings.Cut(pair, ">")
		names[old] = name
	}
	return names
}

func TestOldNamesReadAsNew(t *testing.T) {
	d := workflow()
	d.Ignore = []string{"note"}
	d.Renamed = Renamed{States: pairs("open>unpaid due>unpaid done>sent"), Events: pairs("z>charge charge>pay memo>note")}
	m := compile(t, d)
	same(t, m.StateNames("open"), []string{"due", "open", "unpaid"})
	same(t, m.EventNames("pay"), []string{"z", "charge", "pay"})
	same(t, m.EventNames("other"), []string{"other"})
	same(t, []bool{m.HasOtherNames("z"), m.HasOtherNames("pay"), m.HasOtherNames("send")}, []bool{true, true, false})
	for _, state := range m.States() {
		for _, oldState := range m.StateNames(state) {
			same(t, []any{m.Deadlines(oldState), m.IsFinal(oldState), m.HasState(oldState)}, []any{m.Deadlines(state), m.IsFinal(state), true})
			for _, event := range append(m.Events(), "note") {
				for _, oldEvent := range m.EventNames(event) {
					same(t, answers(m, oldState, oldEvent), answers(m, state, event))
				}
			}
		}
	}
	same(t, testing.AllocsPerRun(10, func() { m.Next("open", "z") }), 0.0)

	projection := compile(t, Definition{Name: "index", Renamed: Renamed{States: pairs("new>active"), Events: pairs("a>b")}})
	same(t, projection.CurrentEvent("a")+" "+answers(projection, "new", "a"), "b active legal [active] true [active]\n")
}

func TestRetiredStatesCanBeLeft(t *testing.T) {
	d := workflow()
	d.Transitions = append(d.Transitions, move("check", "review", "checked"), move("approve", "checked", "paid"))
	d.Retired, d.Final = []string{"review", "limbo", "void"}, append(d.Final, "void")
	m := compile(t, d)
	for pair, want := range map[[2]string]string{
		{"review", "send"}:  "review illegal [] true [paid]",
		{"new", "approve"}:  "new illegal [] false []",
		{"limbo", "cancel"}: "gone legal [gone] false []",
		{"void", "cancel"}:  "void illegal [] false []",
	} {
		same(t, answers(m, pair[0], pair[1]), want+"\n")
	}
}

func TestRenamedAndRetiredFaults(t *testing.T) {
	for _, c := range []struct {
		states, events, retired string
		kind                    error
		says                    string
	}{
		{states: "paid>unpaid unpaid>paid", kind: ErrRenamed, says: `renamed.states["paid"]: bad rename: "paid" is still declared`},
		{states: "paid>settled", kind: ErrRenamed, says: "write the old name first"},
		{states: "a>b b>c", kind: ErrRenamed, says: `renamed.states["b"]: bad rename: the machine has no state "c"`},
		{states: "a>paid", retired: "a", kind: ErrRenamed, says: "still declared"},
		{events: "a>a", kind: ErrRenamed, says: "circle"},
		{events: "a>b b>c c>b", kind: ErrRenamed, says: "circle"},
		{events: "pay>send", kind: ErrRenamed, says: "still declared"},
		{events: "a>paid", kind: ErrRenamed, says: `no event "paid"`}, // although "*" would ignore it
		{events: "a>*", kind: ErrWildcard, says: `renamed.events["a"]`},
		{events: ">pay", kind: ErrMissing, says: `renamed.events[""]`},
		{retired: "a paid", kind: ErrRetired, says: "retired[1]"},
		{retired: "new", kind: ErrRetired, says: "retired[0]"},
		{retired: "a a", kind: ErrRepeated, says: "retired[1]"},
	} {
		d := workflow()
		d.Renamed, d.Retired = Renamed{pairs(c.states), pairs(c.events)}, strings.Fields(c.retired)
		if _, err := New(d); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if _, err := New(Definition{Name: "index", Retired: []string{"a"}}); !errors.Is(err, ErrRetired) {
		t.Error(err)
	}
}
