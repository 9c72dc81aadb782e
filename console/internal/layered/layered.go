// Package layered lays a directed graph out in rows, top to bottom, after
// Sugiyama. Between every two rows of nodes is a row for edge labels, and an
// edge has a place of its own in each row that it passes, so no edge crosses a
// node or a label.
package layered

import "slices"

// Box is a node or a label. The caller gives W and H; Arrange sets X and Y, its
// top left corner.
type Box struct{ X, Y, W, H float64 }

// Point is a place in the drawing.
type Point struct{ X, Y float64 }

// Edge joins two different nodes, by their indexes.
type Edge struct {
	From, To int
	Label    Box
	// Route is set by Arrange. It leads from From to To, and is vertical at each
	// of its points.
	Route []Point
}

// cell is a node, or an edge's place in a row.
type cell struct {
	box      *Box // nil where an edge only passes
	node     bool
	row, pos int
	x        float64 // of its centre
	up, down []*cell
	column   *column
}

func (c *cell) width() float64 {
	if c.box == nil {
		return 0
	}
	return c.box.W
}

type graph struct {
	nodes []*cell
	rows  [][]*cell
	// chains has each edge's cells, top to bottom, its two nodes included.
	chains [][]*cell
}

// Arrange places the nodes, starting from the first, and routes the edges. It
// returns the size of the drawing.
func Arrange(nodes []Box, edges []Edge) (width, height float64) {
	g := build(nodes, edges)
	g.untangle()
	width = g.spread()
	return width, g.route(edges)
}

// rank gives each node a level, such that only edges that close a cycle lead up.
func rank(n int, edges []Edge) []int {
	var order []int
	seen := make([]bool, n)
	var visit func(int)
	visit = func(node int) {
		if seen[node] {
			return
		}
		seen[node] = true
		for _, e := range edges {
			if e.From == node {
				visit(e.To)
			}
		}
		order = append(order, node)
	}
	for node := range n {
		visit(node)
	}
	slices.Reverse(order)
	levels, placed := make([]int, n), make([]bool, n)
	for _, node := range order {
		for _, e := range edges {
			if other := e.From + e.To - node; (e.From == node || e.To == node) && placed[other] {
				levels[node] = max(levels[node], levels[other]+1)
			}
		}
		placed[node] = true
	}
	return levels
}

func build(nodes []Box, edges []Edge) *graph {
	levels := rank(len(nodes), edges)
	g := &graph{rows: make([][]*cell, 2*slices.Max(levels)+1)}
	for i := range nodes {
		g.nodes = append(g.nodes, g.add(&cell{box: &nodes[i], node: true, row: 2 * levels[i]}))
	}
	for _, e := range edges {
		top, bottom := g.nodes[e.From], g.nodes[e.To]
		if top.row > bottom.row {
			top, bottom = bottom, top
		}
		chain := []*cell{top}
		for row := top.row + 1; row < bottom.row; row++ {
			chain = append(chain, g.add(&cell{row: row}))
		}
		chain = append(chain, bottom)
		for i, below := range chain[1:] {
			chain[i].down, below.up = append(chain[i].down, below), append(below.up, chain[i])
		}
		g.chains = append(g.chains, chain)
	}
	g.placeLabels(edges)
	return g
}

func (g *graph) add(c *cell) *cell {
	c.pos, g.rows[c.row] = len(g.rows[c.row]), append(g.rows[c.row], c)
	return c
}

// placeLabels puts each label in the emptiest row that its edge passes, starting
// with the edges that have the least choice.
func (g *graph) placeLabels(edges []Edge) {
	byLength := make([]int, len(edges))
	for i := range byLength {
		byLength[i] = i
	}
	slices.SortStableFunc(byLength, func(a, b int) int { return len(g.chains[a]) - len(g.chains[b]) })
	used := make([]float64, len(g.rows))
	for _, i := range byLength {
		chain := g.chains[i]
		best := chain[1]
		for j := 3; j < len(chain); j += 2 {
			if used[chain[j].row] < used[best.row] {
				best = chain[j]
			}
		}
		best.box = &edges[i].Label
		used[best.row] += best.box.W
	}
}
