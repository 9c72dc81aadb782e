package entity

import (
	"cmp"
	"iter"
	"slices"
)

// StepRun is some of a source's steps.
type StepRun struct {
	Source string
	Steps  Steps
}

// Merge yields the steps of runs in the order of their versions.
func Merge(runs []StepRun) iter.Seq[Step] {
	type cursor struct {
		stepReader
		step   Step
		source string
	}
	byVersion := func(a, b *cursor) int { return cmp.Compare(b.step.Version, a.step.Version) }
	return func(yield func(Step) bool) {
		var open []*cursor // the earliest last
		for _, run := range runs {
			if c := (&cursor{stepReader: stepReader{rest: string(run.Steps)}, source: run.Source}); c.next(&c.step) {
				open = append(open, c)
			}
		}
		for slices.SortFunc(open, byVersion); len(open) > 0; {
			c := open[len(open)-1]
			if c.step.Source, open = c.source, open[:len(open)-1]; !yield(c.step) {
				return
			}
			if c.next(&c.step) {
				at, _ := slices.BinarySearchFunc(open, c, byVersion)
				open = slices.Insert(open, at, c)
			}
		}
	}
}
