package entity

import (
	"cmp"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// Prune returns the change that trims the steps from before a time, in the
// snapshot's blocks and perhaps its source, and their number; or nil. What tells a repeat
// of an event stays, so no outcome changes, and neither does the entity's version.
func (s *Snapshot) Prune(before Micros, rowToo bool) (*Change, int64) {
	p := pruner{Change: s.amend(0), src: *s.Source, m: s.Machine, before: before}
	p.Row.Version = s.Row.Version
	p.showsMoved = s.Row.State != s.Machine.Table.Initial() || !rowToo && s.Steps.Moves()
	if rowToo {
		left, _, _ := p.trim(s.Steps, s.ResetAt, true)
		p.src.Steps = Pack(left)
	}
	var run []Step
	var first, last Block
	flush := func() {
		if len(run) > 0 {
			b := newBlock(s.Name, Pack(run), first.ResetAt, last.High)
			b.Version = last.Version
			p.Blocks, run = append(p.Blocks, b), nil
		}
	}
	for _, b := range s.Blocks {
		left, from, trimmed := p.trim(b.Steps, b.ResetAt, false)
		if !trimmed {
			continue
		}
		// Blocks are joined only if none can lie between them.
		if len(run)+len(left) > fullBlock/8 || from != last.Version+1 || b.ResetAt != first.ResetAt {
			flush()
		}
		if len(run) == 0 {
			first = b
		}
		run, last, p.Amendment.DropBlocks = append(run, left...), b, append(p.Amendment.DropBlocks, b)
	}
	flush()
	if p.count == 0 {
		return nil, 0
	}
	p.keep(&p.src)
	return p.Change, p.count
}

type pruner struct {
	*Change
	src    Source
	m      *Machine
	before Micros
	count  int64
	// showsMoved says that what is kept tells an import that the entity has moved.
	showsMoved bool
}

// trim returns what is left of steps, the version of the first, and whether any was trimmed.
func (p *pruner) trim(steps Steps, resetAt Micros, inRow bool) (left []Step, from int64, trimmed bool) {
	var lastMove int64
	for s := range steps.All() {
		if s.moves() {
			lastMove = s.Version
		}
		if s.Outcome == Pruned && s.Seq == sequence.None {
			continue // it is put back if it is still needed
		}
		if from == 0 {
			from = s.Version
		}
		// More events may come at an increasing entity's last number, and are told by their types.
		open := p.m.increasing() && s.usesNumber() && s.Seq == p.src.Last && resetAt == p.src.ResetAt
		if s.Outcome == Pruned || s.At >= p.before || open {
			left = append(left, s)
			continue
		}
		p.count, trimmed = p.count+1, true
		switch {
		case p.src.arrivesInOrder() && inRow:
			p.rememberStep(&p.src, &s)
		case !p.src.arrivesInOrder() && s.usesNumber():
			left = append(left, Step{Seq: s.Seq, Fingerprint: s.Fingerprint, Version: s.Version, Outcome: Pruned})
		}
	}
	return p.keepMove(left, lastMove), from, trimmed
}

// keepMove leaves a bare step for the move at a version, if nothing else shows one.
func (p *pruner) keepMove(left []Step, version int64) []Step {
	if p.showsMoved || version == 0 {
		return left
	}
	if p.showsMoved = true; slices.ContainsFunc(left, func(s Step) bool { return s.moves() }) {
		return left
	}
	at, _ := slices.BinarySearchFunc(left, version, func(s Step, v int64) int { return cmp.Compare(s.Version, v) })
	return slices.Insert(left, at, Step{Seq: sequence.None, Version: version, Outcome: Pruned})
}
