package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// chart draws inorder's rate and the best peer's, for each workload that has a
// backlog to work through. All bars share one scale, from zero.
func chart(comparisons []comparison) []byte {
	const (
		width, left, longest = 860, 290, 400
		top, pitch, bar      = 48, 42, 15
		ours, theirs         = "#1f6feb", "#9aa4af"
	)
	comparisons = slices.DeleteFunc(comparisons, func(c comparison) bool { return c.w.perSecond > 0 })
	fastest := 0.0
	for _, c := range comparisons {
		fastest = max(fastest, c.score(inorder), c.score(c.bestPeer()))
	}
	var svg bytes.Buffer
	text := func(x float64, y int, attributes, s string) {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y+bar-3, attributes, html.EscapeString(s))
	}
	labelledBar := func(x, y int, length float64, colour, label string) {
		fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=%q/>\n", x, y, length, bar, colour)
		text(float64(x)+length+6, y, `font-size="12"`, label)
	}
	height := top + pitch*len(comparisons)
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img"`+
		` font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Events a second: inorder and the best peer</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, width, height)
	text(left-12, 14, `text-anchor="end" font-weight="bold"`, "Events a second")
	labelledBar(left, 14, bar, ours, "inorder")
	labelledBar(left+90, 14, bar, theirs, "best peer")
	text(width-16, 14, `text-anchor="end" font-weight="bold"`, "Ratio")
	for i, c := range comparisons {
		y, peer := top+pitch*i, c.bestPeer()
		text(left-12, y+bar/2, `text-anchor="end"`, c.w.title)
		labelledBar(left, y, longest*c.score(inorder)/fastest, ours, whole(c.score(inorder)))
		labelledBar(left, y+bar+1, longest*c.score(peer)/fastest, theirs, whole(c.score(peer))+" "+peer)
		text(width-16, y+bar/2, `text-anchor="end" font-weight="bold"`, fmt.Sprintf("%.1fx", c.score(inorder)/c.score(peer)))
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
