package layered

import (
	"math"
	"slices"
)

const (
	margin      = 8
	cellGap     = 14
	rowGap      = 16
	maxRowGap   = 46
	portGap     = 22
	relaxations = 200
)

// spread gives the cells their x, each drawn towards its neighbours, and returns
// the width.
func (g *graph) spread() float64 {
	for round := range relaxations {
		for i := range g.rows {
			if round%2 == 1 {
				i = len(g.rows) - 1 - i
			}
			relax(g.rows[i])
		}
	}
	left, right := math.Inf(1), math.Inf(-1)
	cells := slices.Concat(g.rows...)
	for _, c := range cells {
		left, right = min(left, c.x-c.width()/2), max(right, c.x+c.width()/2)
	}
	for _, c := range cells {
		c.x = math.Round(c.x + margin - left)
	}
	return math.Ceil(right - left + 2*margin)
}

// wish returns where a cell would like to be, and how much. Long edges pull
// hardest, which keeps them straight.
func (c *cell) wish() (x, weight float64) {
	x, weight = c.x/100, 0.01
	for _, n := range slices.Concat(c.up, c.down) {
		pull := 1.0
		if !c.node && !n.node {
			pull = 6
		}
		x, weight = x+pull*n.x, weight+pull
	}
	return x / weight, weight
}

// relax moves a row's cells as near to their wishes as their order and widths
// allow, by pooling neighbours that would overlap.
func relax(row []*cell) {
	type pool struct {
		first       int
		sum, weight float64
	}
	var pools []pool
	offsets := make([]float64, len(row))
	for i, c := range row {
		if i > 0 {
			offsets[i] = offsets[i-1] + (row[i-1].width()+c.width())/2 + cellGap
		}
		x, weight := c.wish()
		p := pool{i, (x - offsets[i]) * weight, weight}
		for len(pools) > 0 {
			last := pools[len(pools)-1]
			if last.sum/last.weight <= p.sum/p.weight {
				break
			}
			p, pools = pool{last.first, last.sum + p.sum, last.weight + p.weight}, pools[:len(pools)-1]
		}
		pools = append(pools, p)
	}
	for _, p := range pools {
		for i := p.first; i < len(row); i++ {
			row[i].x = p.sum/p.weight + offsets[i]
		}
	}
}

// band is the top and bottom of a row.
type band struct{ top, bottom float64 }

// stack gives the rows their y, with more room where edges run far sideways.
func (g *graph) stack() []band {
	bands := make([]band, len(g.rows))
	y := float64(margin)
	for i, row := range g.rows {
		var height, sideways float64
		for _, c := range row {
			if c.box != nil {
				height = max(height, c.box.H)
			}
			for _, below := range c.down {
				sideways = max(sideways, math.Abs(below.port(c)-c.port(below)))
			}
		}
		for _, c := range row {
			if c.box != nil {
				c.box.X, c.box.Y = c.x-c.box.W/2, y+(height-c.box.H)/2
			}
		}
		bands[i] = band{y, y + height}
		y += height + math.Round(min(rowGap+sideways/5, maxRowGap))
	}
	return bands
}

// port is the x at which the edge to a neighbour meets a cell. A node's edges
// are side by side, in their neighbours' order.
func (c *cell) port(neighbour *cell) float64 {
	side := c.down
	if neighbour.row < c.row {
		side = c.up
	}
	before := 0
	for _, other := range side {
		if other.pos < neighbour.pos {
			before++
		}
	}
	n := float64(len(side))
	return c.x + math.Round((float64(before)-(n-1)/2)*min(portGap, c.width()/(n+1)))
}

// route sets the edges' routes, and returns the height.
func (g *graph) route(edges []Edge) float64 {
	bands := g.stack()
	for i, chain := range g.chains {
		top, bottom := chain[0], chain[len(chain)-1]
		from, to := top.port(chain[1]), bottom.port(chain[len(chain)-2])
		route := []Point{{from, top.box.Y + top.box.H}, {from, bands[top.row].bottom + 4}}
		for _, c := range chain[1 : len(chain)-1] {
			route = append(route, Point{c.x, bands[c.row].top}, Point{c.x, bands[c.row].bottom})
		}
		route = append(route, Point{to, bands[bottom.row].top - 6}, Point{to, bottom.box.Y})
		if top != g.nodes[edges[i].From] {
			slices.Reverse(route)
		}
		edges[i].Route = route
	}
	return bands[len(bands)-1].bottom + margin
}
