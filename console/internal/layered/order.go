package layered

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

const (
	sweeps = 8
	// effort is the number of cells that all attempts may order between them.
	effort      = 4000
	maxAttempts = 30
)

// untangle orders each row so that few edges cross. It tries from several
// starting orders, which are the same every time.
func (g *graph) untangle() {
	cells := 0
	for _, row := range g.rows {
		cells += len(row)
	}
	random := rand.New(rand.NewPCG(1, 1))
	best, fewest := g.copyRows(), g.crossings()
	for attempt := 0; fewest > 0 && attempt < min(maxAttempts, 1+effort/cells); attempt++ {
		for sweep := range sweeps {
			g.sweep(sweep%2 == 0)
			if n := g.crossings(); n < fewest {
				best, fewest = g.copyRows(), n
			}
		}
		for _, row := range g.rows {
			random.Shuffle(len(row), func(i, j int) { row[i], row[j] = row[j], row[i] })
			renumber(row)
		}
	}
	g.rows = best
	for _, row := range g.rows {
		renumber(row)
	}
}

func (g *graph) copyRows() [][]*cell {
	rows := make([][]*cell, len(g.rows))
	for i, row := range g.rows {
		rows[i] = slices.Clone(row)
	}
	return rows
}

func renumber(row []*cell) {
	for i, c := range row {
		c.pos = i
	}
}

// sweep sorts each row by where its cells' neighbours are in the row before.
func (g *graph) sweep(downwards bool) {
	for i := range g.rows {
		if !downwards {
			i = len(g.rows) - 1 - i
		}
		pull := func(c *cell) float64 {
			neighbours, sum := c.down, 0
			if downwards {
				neighbours = c.up
			}
			if len(neighbours) == 0 {
				return float64(c.pos)
			}
			for _, n := range neighbours {
				sum += n.pos
			}
			return float64(sum) / float64(len(neighbours))
		}
		slices.SortStableFunc(g.rows[i], func(a, b *cell) int { return cmp.Compare(pull(a), pull(b)) })
		renumber(g.rows[i])
	}
	for _, row := range g.rows {
		for i := 1; i < len(row); i++ {
			if a, b := row[i-1], row[i]; crossed(b.up, a.up)+crossed(b.down, a.down) < crossed(a.up, b.up)+crossed(a.down, b.down) {
				row[i-1], row[i], a.pos, b.pos = b, a, i, i-1
			}
		}
	}
}

// crossed counts the crossings between the edges of two cells of one row.
func crossed(left, right []*cell) (n int) {
	for _, a := range left {
		for _, b := range right {
			if a.pos > b.pos {
				n++
			}
		}
	}
	return n
}

func (g *graph) crossings() (n int) {
	for _, row := range g.rows {
		for i, left := range row {
			for _, right := range row[i+1:] {
				n += crossed(left.down, right.down)
			}
		}
	}
	return n
}
