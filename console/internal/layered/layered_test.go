package layered

import (
	"math/rand/v2"
	"testing"
)

func overlap(a, b Box) bool {
	return a.X < b.X+b.W && b.X < a.X+a.W && a.Y < b.Y+b.H && b.Y < a.Y+a.H
}

func randomGraph(random *rand.Rand) (nodes []Box, edges []Edge) {
	box := func() Box { return Box{W: float64(40 + 2*random.IntN(80)), H: float64(20 + random.IntN(60))} }
	for i := range 1 + random.IntN(10) {
		if nodes = append(nodes, box()); i > 0 {
			edges = append(edges, Edge{From: random.IntN(i), To: i, Label: box()})
		}
	}
	for range random.IntN(10) {
		if from, to := random.IntN(len(nodes)), random.IntN(len(nodes)); from != to {
			edges = append(edges, Edge{From: from, To: to, Label: box()})
		}
	}
	return nodes, edges
}

func TestNothingOverlapsAndEdgesJoinTheirNodes(t *testing.T) {
	for seed := range uint64(40) {
		nodes, edges := randomGraph(rand.New(rand.NewPCG(seed, 0)))
		width, height := Arrange(nodes, edges)
		boxes := append([]Box{}, nodes...)
		for _, e := range edges {
			boxes = append(boxes, e.Label)
		}
		for i, a := range boxes {
			if a.X < 0 || a.Y < 0 || a.X+a.W > width || a.Y+a.H > height {
				t.Errorf("seed %d: %v is outside %v by %v", seed, a, width, height)
			}
			for _, b := range boxes[:i] {
				if overlap(a, b) {
					t.Errorf("seed %d: %v overlaps %v", seed, a, b)
				}
			}
		}
		for i, e := range edges {
			around := func(p Point) Box { return Box{p.X - 1, p.Y - 1, 2, 2} }
			if !overlap(around(e.Route[0]), nodes[e.From]) || !overlap(around(e.Route[len(e.Route)-1]), nodes[e.To]) {
				t.Errorf("seed %d: %v does not join its nodes", seed, e)
			}
			for j, to := range e.Route[1:] {
				from := e.Route[j]
				hull := Box{min(from.X, to.X), min(from.Y, to.Y), max(from.X-to.X, to.X-from.X), max(from.Y-to.Y, to.Y-from.Y)}
				for k, b := range boxes {
					if k != len(nodes)+i && overlap(hull, b) {
						t.Errorf("seed %d: edge %d runs through %v", seed, i, b)
					}
				}
			}
		}
	}
}

func TestTreeHasNoCrossings(t *testing.T) {
	edges := []Edge{{From: 0, To: 1}, {From: 0, To: 2}, {From: 2, To: 3}, {From: 1, To: 4}, {From: 2, To: 5}, {From: 1, To: 6}}
	g := build(make([]Box, 7), edges)
	before := g.crossings()
	if g.untangle(); before == 0 || g.crossings() != 0 {
		t.Errorf("crossings went from %d to %d", before, g.crossings())
	}
}
