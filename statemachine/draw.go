package statemachine

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/inorder/inorder/internal/duration"
)

// Mermaid draws the machine as a Mermaid state diagram. Names appear only as
// labels, escaped so that none is read as Mermaid, Markdown or HTML.
func (m *Machine) Mermaid() string {
	var b strings.Builder
	b.WriteString("stateDiagram-v2\n")
	for i, s := range m.states {
		fmt.Fprintf(&b, "    state \"%s\" as s%d\n", mermaidText(s.name), i)
	}
	b.WriteString("    [*] --> s0\n")
	for _, a := range m.arrows(mermaidText) {
		fmt.Fprintf(&b, "    s%d --> s%d: %s\n", a.from, a.to, strings.Join(a.labels, "<br>"))
	}
	for i, s := range m.states {
		if s.final {
			fmt.Fprintf(&b, "    s%d --> [*]\n", i)
		}
	}
	return b.String()
}

// DOT draws the machine for Graphviz, with a double border for a final state.
// Names appear only as quoted text.
func (m *Machine) DOT() string {
	var b strings.Builder
	fmt.Fprintf(&b, "digraph \"%s\" {\n", dotText(m.name))
	b.WriteString("    rankdir=LR;\n    node [shape=box, style=rounded];\n    start [shape=point];\n")
	for i, s := range m.states {
		var border string
		if s.final {
			border = ", peripheries=2"
		}
		fmt.Fprintf(&b, "    s%d [label=\"%s\"%s];\n", i, dotText(s.name), border)
	}
	b.WriteString("    start -> s0;\n")
	for _, a := range m.arrows(dotText) {
		fmt.Fprintf(&b, "    s%d -> s%d [label=\"%s\"];\n", a.from, a.to, strings.Join(a.labels, `\n`))
	}
	b.WriteString("}\n")
	return b.String()
}

// arrow stands for every event that leads from one state to another. Drawn
// apart they would pile up, and Mermaid shows only one self-loop per state.
type arrow struct {
	from, to int
	labels   []string
}

func (m *Machine) arrows(escape func(string) string) []*arrow {
	if m.AllowsAll() {
		return []*arrow{{labels: []string{"any event"}}}
	}
	var arrows []*arrow
	byEnds := map[[2]int]*arrow{}
	for _, move := range m.Moves() {
		ends := [2]int{m.state[move.From].index, m.state[move.To].index}
		a := byEnds[ends]
		if a == nil {
			a = &arrow{from: ends[0], to: ends[1]}
			byEnds[ends] = a
			arrows = append(arrows, a)
		}
		label := escape(move.Event)
		if move.After > 0 {
			label += " (after " + duration.Format(move.After) + ")"
		}
		a.labels = append(a.labels, label)
	}
	return arrows
}

// visible spells out the characters that a terminal would act on.
func visible(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotText(name string) string { return dotEscaper.Replace(visible(name)) }

// mermaidText writes all but plain words as entity codes.
func mermaidText(name string) string {
	var b strings.Builder
	runes := []rune(visible(name))
	for i, r := range runes {
		if isWord(r) || joinsWords(runes, i) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

// joinsWords reports whether runes[i] is a separator that means nothing to
// Mermaid where it stands. "direction LR" turns the diagram even from inside a
// label, and Markdown makes a link of "www.".
func joinsWords(runes []rune, i int) bool {
	if i == 0 || i == len(runes)-1 || !strings.ContainsRune(" _-.", runes[i]) {
		return false
	}
	before := strings.ToLower(string(runes[:i]))
	if strings.HasSuffix(before, "direction") || strings.HasSuffix(before, "www") {
		return false
	}
	return runes[i] == ' ' || isWord(runes[i-1]) && isWord(runes[i+1])
}

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
