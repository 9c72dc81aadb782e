package layered

import (
	"math"
	"slices"
)

const (
	cellGap     = 16
	relaxations = 100
)

// column is cells of successive rows that share their x, so that the edges
// between them are straight.
type column struct {
	cells []*cell
	x     float64
}

// spread gives the cells their x, each column drawn towards its neighbours, and
// returns the width.
func (g *graph) spread() float64 {
	columns := g.align()
	for range relaxations {
		wishes := make([]float64, len(columns))
		for i, c := range columns {
			wishes[i] = c.wish()
		}
		// Halfway between two placements that leave room is one that does too.
		leftwards, rightwards := g.separate(columns, wishes, -1), g.separate(columns, wishes, 1)
		for i, c := range columns {
			c.x = (leftwards[i] + rightwards[i]) / 2
		}
	}
	left, right := math.Inf(1), math.Inf(-1)
	cells := slices.Concat(g.rows...)
	for _, c := range cells {
		left, right = min(left, c.column.x-c.width()/2), max(right, c.column.x+c.width()/2)
	}
	for _, c := range cells {
		c.x = math.Round(c.column.x + margin - left)
	}
	return math.Ceil(right - left + 2*margin)
}

// align forms the columns: first along edges, then from a node along its middle
// edge. Two columns never cross.
func (g *graph) align() (columns []*column) {
	for _, row := range g.rows {
		var joined [][2]*cell
		for _, throughNodes := range []bool{false, true} {
			for _, c := range row {
				above := middle(c.up)
				if above == nil || middle(above.down) != c || (c.node || above.node) != throughNodes ||
					slices.ContainsFunc(joined, func(j [2]*cell) bool { return j[0].pos < above.pos != (j[1].pos < c.pos) }) {
					continue
				}
				joined, c.column = append(joined, [2]*cell{above, c}), above.column
			}
		}
		for _, c := range row {
			if c.column == nil {
				c.column = &column{}
				columns = append(columns, c.column)
			}
			c.column.cells = append(c.column.cells, c)
		}
	}
	return columns
}

// middle returns the cell that has as many to its left as to its right, if any.
func middle(cells []*cell) *cell {
	if len(cells)%2 == 0 {
		return nil
	}
	return slices.SortedFunc(slices.Values(cells), func(a, b *cell) int { return a.pos - b.pos })[len(cells)/2]
}

// wish is the mean x of a column and its neighbours.
func (c *column) wish() float64 {
	sum, n := c.x, 1.0
	for _, member := range c.cells {
		for _, neighbour := range slices.Concat(member.up, member.down) {
			if neighbour.column != c {
				sum, n = sum+neighbour.column.x, n+1
			}
		}
	}
	return sum / n
}

// separate starts the columns at their wishes, and pushes them in one direction
// until no cells overlap.
func (g *graph) separate(columns []*column, wishes []float64, direction int) []float64 {
	sign := float64(direction)
	settled := make(map[*column]bool, len(columns))
	for i, c := range columns {
		c.x = wishes[i]
	}
	var settle func(*column) float64
	settle = func(c *column) float64 {
		if !settled[c] {
			settled[c] = true
			for _, member := range c.cells {
				if row, i := g.rows[member.row], member.pos-direction; i >= 0 && i < len(row) {
					c.x = sign * max(sign*c.x, sign*settle(row[i].column)+(row[i].width()+member.width())/2+cellGap)
				}
			}
		}
		return c.x
	}
	xs := make([]float64, len(columns))
	for i, c := range columns {
		xs[i] = settle(c)
	}
	return xs
}
