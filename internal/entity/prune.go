package entity

// Prune returns the change that trims the steps from before a time, in the
// snapshot's blocks and perhaps its row, and their number; or nil. What tells a repeat
// of an event stays, so no outcome changes, and neither does the entity's version.
func (s *Snapshot) Prune(before Micros, rowToo bool) (*Change, int64) {
	p := pruner{Change: s.amend(0), m: s.Machine, before: before}
	p.Row.Version = s.Row.Version
	var run []Step
	var first, last Block
	flush := func() {
		if len(run) > 0 {
			b := newBlock(Pack(run), first.ResetAt, last.High)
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
	if rowToo {
		left, _, _ := p.trim(s.Row.Steps, s.Row.ResetAt, true)
		p.Row.Steps = Pack(left)
	}
	if p.count == 0 {
		return nil, 0
	}
	return p.Change, p.count
}

type pruner struct {
	*Change
	m      *Machine
	before Micros
	count  int64
}

// trim returns what is left of steps, the version of the first, and whether any was trimmed.
func (p *pruner) trim(steps Steps, resetAt Micros, inRow bool) (left []Step, from int64, trimmed bool) {
	for s := range steps.All() {
		if from == 0 {
			from = s.Version
		}
		// More events may come at an increasing entity's last number, and are told by their types.
		open := p.m.increasing() && s.usesNumber() && s.Seq == p.Row.Last && resetAt == p.Row.ResetAt
		if s.Outcome == Pruned || s.At >= p.before || open {
			left = append(left, s)
			continue
		}
		p.count, trimmed = p.count+1, true
		switch {
		case p.Row.arrivesInOrder() && inRow:
			p.rememberStep(&s)
		case !p.Row.arrivesInOrder() && s.usesNumber():
			left = append(left, Step{Seq: s.Seq, Fingerprint: s.Fingerprint, Version: s.Version, Outcome: Pruned})
		}
	}
	return left, from, trimmed
}
