package layered

import (
	"math"
	"slices"
)

const (
	margin    = 8
	rowGap    = 14
	maxRowGap = 46
	portGap   = 22
)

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
