package main

import (
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/entity"
)

// tally is what became of the records that one command consumed.
type tally struct {
	Applied   int64 `json:"applied"`
	Ignored   int64 `json:"ignored"`
	Duplicate int64 `json:"duplicate"`
	Rejected  int64 `json:"rejected"`
	Malformed int64 `json:"malformed"`
	Tombstone int64 `json:"tombstone,omitempty"`
	Forgotten int64 `json:"forgotten,omitempty"`
	// Violations leaves out the kinds that did not occur.
	Violations map[string]int64 `json:"violations"`
}

func tallyOf(c consumer.Counts) tally {
	return tally{
		Applied: c.Events[entity.Applied], Ignored: c.Events[entity.Ignored], Duplicate: c.Events[entity.Duplicate],
		Rejected: c.Events[entity.Rejected], Malformed: c.Events[entity.Malformed], Tombstone: c.Events[entity.Tombstone],
		Forgotten: c.Events[entity.Forgotten], Violations: sum(c.Violations),
	}
}

func (t *tally) add(o tally) {
	t.Applied += o.Applied
	t.Ignored += o.Ignored
	t.Duplicate += o.Duplicate
	t.Rejected += o.Rejected
	t.Malformed += o.Malformed
	t.Tombstone += o.Tombstone
	t.Forgotten += o.Forgotten
	t.Violations = sum(t.Violations, o.Violations)
}

// figure is a named count.
type figure struct {
	name string
	n    int64
}

func (t *tally) outcomes() []figure {
	figures := []figure{
		{entity.Applied, t.Applied}, {entity.Ignored, t.Ignored}, {entity.Duplicate, t.Duplicate},
		{entity.Rejected, t.Rejected}, {entity.Malformed, t.Malformed}, {entity.Tombstone, t.Tombstone},
	}
	if t.Forgotten > 0 {
		figures = append(figures, figure{entity.Forgotten, t.Forgotten})
	}
	return figures
}

func (t *tally) total() (n int64) {
	for _, f := range t.outcomes() {
		n += f.n
	}
	return n
}

func (t *tally) printOutcomes(to table) {
	for _, f := range t.outcomes() {
		to.row(f.name, f.n)
	}
}

// sum adds counts by name, and leaves out those of zero. It never returns nil.
func sum(counts ...map[string]int64) map[string]int64 {
	total := map[string]int64{}
	for _, c := range counts {
		for name, n := range c {
			if n != 0 {
				total[name] += n
			}
		}
	}
	return total
}

// printHeading starts the results of the machine at index i.
func (a *app) printHeading(i int, machine string) {
	if i > 0 {
		a.printf("")
	}
	a.printf("machine %s", printable(machine))
}
