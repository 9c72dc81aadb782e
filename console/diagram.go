package console

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/console/internal/layered"
	"github.com/inorder/inorder/internal/duration"
	"github.com/inorder/inorder/statemachine"
)

// Sizes in pixels, which go with the fonts of the style sheet.
const (
	titleFont, lineFont = 13.5, 11.5
	lineHeight          = 15
	titleHeight         = 32
	padding             = 11
	// fullBar is the bar of the state with the most entities. Every box has room for it.
	fullBar = 110
	// A wider diagram cannot be read on a phone.
	phoneWidth = 560
)

const (
	maxLines, maxName = 5, 50
	// A larger machine would be a tangle, and is shown as a list.
	maxStates, maxArrows = 60, 200
)

// diagram is a machine ready to be drawn. Events that leave a state as it is,
// and those that it refused, are listed inside it.
type diagram struct {
	Width, Height float64
	Wide          bool
	States        []stateBox
	Arrows        []arrow
}

type stateBox struct {
	layered.Box
	Name, Title, Count, Class string
	// Right is where the count ends, and Share the length of the bar for it.
	Right, Share float64
	Lines        []line
	Final        bool
}

type arrow struct {
	Label       layered.Box
	Path, Title string
	Back        bool
	Lines       []line
}

// line is a line of text, at Y below the top of its box.
type line struct {
	Text, Class string
	// Refused is the event, if the line is about one that was illegal.
	Refused string
	X, Y    float64
}

// draw returns nil if the machine is too large. counts is nil if they are not known yet.
func draw(m *statemachine.Machine, counts map[string]int64, illegal []admin.IllegalMove) *diagram {
	states := slices.Clone(m.States())
	declared := len(states)
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		if !slices.Contains(states[:declared], state) {
			states = append(states, state)
		}
	}
	edges, events, loops := moves(m)
	if len(states) > maxStates || len(edges) > maxArrows {
		return nil
	}
	d := &diagram{}
	boxes := make([]layered.Box, len(states))
	most := slices.Max(append(slices.Collect(maps.Values(counts)), 1))
	for i, name := range states {
		s := stateBox{Name: name, Title: clip(maxName, visible(name)), Count: humanize.Comma(counts[name]), Lines: listed(loops[name], "↻ ", "loop")}
		switch {
		case counts == nil:
			s.Count = "…"
		case i >= declared:
			s.Class, s.Lines = "stranded", []line{{Text: "no longer declared", Class: "undeclared"}}
		case counts[name] == 0:
			s.Class = "empty"
		}
		if m.IsFinal(name) {
			s.Final, s.Lines = true, append(s.Lines, line{Text: "◉ final", Class: "loop"})
		}
		if m.IsRetired(name) {
			s.Lines = append(s.Lines, line{Text: "retired", Class: "loop"})
		}
		s.Share = max(min(float64(counts[name]), 2), fullBar*float64(counts[name])/float64(most))
		s.addRefused(illegal)
		s.measure()
		d.States, boxes[i] = append(d.States, s), s.Box
	}
	for i := range edges {
		a := arrow{Title: states[edges[i].From] + " → " + states[edges[i].To] + ": " + strings.Join(events[i], ", ")}
		a.Lines = listed(events[i], "", "")
		edges[i].Label = layered.Box{W: widest(a.Lines) + 12, H: lineHeight*float64(len(a.Lines)) + 4}
		stackLines(a.Lines, edges[i].Label.W/2, 2)
		d.Arrows = append(d.Arrows, a)
	}
	d.Width, d.Height = layered.Arrange(boxes, edges)
	d.Wide = d.Width > phoneWidth
	for i, box := range boxes {
		d.States[i].Box = box
	}
	for i, e := range edges {
		d.Arrows[i].Label, d.Arrows[i].Path, d.Arrows[i].Back = e.Label, path(e.Route), boxes[e.To].Y < boxes[e.From].Y
	}
	return d
}

// moves returns one edge for each pair of states with its events, and by state
// the events that loop.
func moves(m *statemachine.Machine) (edges []layered.Edge, events [][]string, loops map[string][]string) {
	states, index := m.States(), map[[2]string]int{}
	loops = map[string][]string{}
	for _, move := range m.Moves() {
		label := move.Event
		if move.After > 0 {
			label = "◷ " + label + " after " + duration.Format(move.After)
		}
		if move.From == move.To {
			loops[move.From] = append(loops[move.From], label)
			continue
		}
		i, known := index[[2]string{move.From, move.To}]
		if !known {
			i, index[[2]string{move.From, move.To}] = len(edges), len(edges)
			edges = append(edges, layered.Edge{From: slices.Index(states, move.From), To: slices.Index(states, move.To)})
			events = append(events, nil)
		}
		events[i] = append(events[i], label)
	}
	return edges, events, loops
}

func (s *stateBox) addRefused(illegal []admin.IllegalMove) {
	var events, labels []string
	for _, move := range illegal {
		if move.State == s.Name {
			events = append(events, move.Type)
			labels = append(labels, clip(maxName-15, visible(move.Type))+" ("+humanize.Comma(move.Count)+")")
		}
	}
	lines := listed(labels, "✕ ", "illegal")
	for i := range lines {
		if i < maxLines-1 || len(events) == maxLines {
			lines[i].Refused = events[i]
		}
	}
	s.Lines = append(s.Lines, lines...)
}

func (s *stateBox) measure() {
	s.W = max(fullBar, textWidth(s.Title+"   "+s.Count, titleFont*1.1), widest(s.Lines)) + 2*padding
	s.H, s.Right = titleHeight+4, s.W-padding
	if len(s.Lines) > 0 {
		s.H += lineHeight*float64(len(s.Lines)) + 5
	}
	stackLines(s.Lines, padding, titleHeight+2)
}

// listed makes up to maxLines lines of names.
func listed(names []string, mark, class string) (lines []line) {
	for i, name := range names {
		if i == maxLines-1 && len(names) > maxLines {
			return append(lines, line{Text: fmt.Sprintf("%s%d more", mark, len(names)-i), Class: class})
		}
		lines = append(lines, line{Text: mark + clip(maxName, visible(name)), Class: class})
	}
	return lines
}

func stackLines(lines []line, x, top float64) {
	for i := range lines {
		lines[i].X, lines[i].Y = x, top+lineHeight*float64(i+1)-4
	}
}

func widest(lines []line) (w float64) {
	for _, l := range lines {
		w = max(w, textWidth(l.Text, lineFont))
	}
	return w
}

// textWidth is a generous guess, since the browser picks the font.
func textWidth(s string, size float64) float64 {
	var ems float64
	for _, r := range s {
		switch {
		case strings.ContainsRune(" ijltfr.,:;'!|I-", r):
			ems += 0.37
		case strings.ContainsRune("mwMW@", r), r >= 0x2000:
			ems++
		case unicode.IsUpper(r):
			ems += 0.72
		default:
			ems += 0.62
		}
	}
	return 2 * float64(int(ems*size/2)+1)
}

// path joins the points with curves that are vertical at each.
func path(route []layered.Point) string {
	var b strings.Builder
	fmt.Fprintf(&b, "M%g %g", route[0].X, route[0].Y)
	for i, to := range route[1:] {
		if from := route[i]; from.X == to.X {
			fmt.Fprintf(&b, "V%g", to.Y)
		} else {
			middle := (from.Y + to.Y) / 2
			fmt.Fprintf(&b, "C%g %g %g %g %g %g", from.X, middle, to.X, middle, to.X, to.Y)
		}
	}
	return b.String()
}
