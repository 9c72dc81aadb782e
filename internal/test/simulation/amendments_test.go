package simulation

import (
	"slices"

	"github.com/inorder/inorder/sequence"
)

// followRemovals checks the steps that have left the history. A prune may take any,
// and changes nothing else; a repair may take back the latest, if none was applied.
func (r *review) followRemovals() {
	present := map[int64]step{}
	for _, s := range r.now.steps {
		present[s.version] = s
	}
	for i := range r.history {
		s := &r.history[i]
		switch stored, found := present[s.version]; {
		case found && stored != s.step:
			r.refuse("history", "%v has become %v", s.step, stored)
		case found, s.pruned:
		case r.by.role == pruning:
			s.pruned = true
			r.saw("a pruned step")
		case r.by.role == repairing && r.door.retries+r.door.resets > 0:
			r.takeBack(i)
			return
		default:
			r.refuse("history", "%v is gone", s.step)
		}
	}
}

func (r *review) takeBack(first int) {
	source := r.history[first].source
	c, ofSource := r.of(source), func(s entry) bool { return s.source == source }
	taken := slices.DeleteFunc(slices.Clone(r.history[first:]), func(s entry) bool { return !ofSource(s) })
	for _, s := range taken {
		if s.outcome == "applied" || !r.now.isParked(s.event) {
			r.refuse("history", "%v is taken back, but was applied or is not parked again", s.step)
		}
	}
	if r.history = append(r.history[:first], slices.DeleteFunc(r.history[first:], ofSource)...); r.mode == sequence.Arrival {
		c.last -= int64(len(taken))
	} else {
		c.last = max(taken[0].lastBefore, c.floor)
	}
	r.saw("a rewind in " + string(r.mode))
}

// followStanding follows an import, or the answer of the lookup hook.
func (r *review) followStanding() {
	s, placed := r.door.standing, r.unseen && !r.now.unknown
	if r.revision == 0 && !r.unseen || placed {
		r.enter(r.state, 0)
	}
	switch {
	case placed:
		if r.unseen = false; r.door.unknowable && r.by.role != importing {
			r.refuse("standing", "it stands somewhere, though the hook has never answered")
		}
		r.saw("a standing by " + string(r.by.role))
	case r.by.role != importing:
		return
	default:
		r.requireImportable(s)
	}
	if s == nil {
		return
	}
	if s.state != r.state {
		r.enter(s.state, 0)
	}
	for _, source := range r.door.sources {
		c := r.of(source)
		if seq, said := s.seqs[source]; !said {
			c.joining = len(s.seqs) == 0 && c.last == 0
		} else if c.last = max(c.last, int64(seq)); r.mode != sequence.Arrival {
			c.floor, c.forgiven = max(c.floor, int64(seq)), max(c.forgiven, int64(seq))
		}
	}
}

func (r *review) requireImportable(s *standing) {
	behind, ahead := false, false
	for _, source := range r.door.sources {
		c := r.of(source)
		if seq, said := s.seqs[source]; said {
			behind, ahead = behind || int64(seq) > c.last, ahead || int64(seq) < c.last
		} else if s.state != r.state { // a door has one standing, so no import has given this source a number
			ahead = ahead || c.last > 0
		}
		if c.numbering > 0 {
			r.refuse("standing", "it is imported after a reset")
		}
	}
	if behind && !ahead {
		r.saw("an import ahead")
	} else if slices.ContainsFunc(r.history, func(s entry) bool { return s.outcome == "applied" }) {
		r.refuse("standing", "it is moved back to %s", s.state)
	}
}

func (r *review) followReset() {
	for _, source := range r.door.sources {
		if r.now.positions[source].resetAt == r.positions[source].resetAt {
			continue
		}
		if r.by.role != repairing || r.door.resets == 0 {
			r.refuse("history", "its numbering starts afresh, and nobody asked for that")
		}
		if slices.ContainsFunc(r.now.parked, func(k kept) bool { return k.event.source == source && k.isRefusal() }) {
			r.refuse("verdict", "after a reset, some of %v are still refused for their old numbers", r.now.parked)
		}
		c := r.of(source)
		c.numbering, c.last, c.floor, c.skipped = c.numbering+1, 0, -1, nil
		r.saw("a reset in " + string(r.mode))
	}
}

func (r *review) followSkips() {
	for _, gap := range r.now.skips {
		c, l := r.of(gap.source), line{source: gap.source}
		if slices.Contains(c.skipped, gap) {
			continue
		}
		if i := slices.IndexFunc(r.parked, func(k kept) bool { return k.line == l }); i < 0 || gap != (span{gap.source, c.last + 1, r.parked[i].event.seq - 1}) {
			r.refuse("gap", "%v is skipped after %d, with %v parked", gap, c.last, r.parked)
		}
		if r.timedOut(gap.source) {
			r.saw("a gap skipped by its timeout")
			r.requireOffered(r.door, gap)
			r.requireRead("gap", r.waitOf(l).overdueAt, func(e *event) bool { return gap.has(e.number) })
		} else if r.saw("a gap skipped on request"); r.door.skips == 0 {
			r.refuse("gap", "%v is skipped, and nobody asked for that", gap)
		}
		c.skipped, c.last = append(c.skipped, gap), gap.to
	}
}

// timedOut says that the write is the automatic skip of a source's wait.
func (r *review) timedOut(source string) bool {
	return r.skipsGaps && r.db.skippedByTimeout(r.door.key, source, r.positions[source].version)
}

// requireRead checks that lag is not taken for loss or for lateness: the store has those
// of the entity's events that matter, and were in the log by some time.
func (r *review) requireRead(kind string, by int64, matters func(*event) bool) {
	for _, log := range r.broker.logs {
		for _, in := range log {
			if e := in.event; e != nil && e.door == r.door && matters(e) && in.at.UnixMicro() < by && !r.durable(e) {
				r.refuse(kind, "%v is not awaited, but was in the log in time", e)
			}
		}
	}
}

func (w *world) requireOffered(d *door, gap span) {
	for n := gap.from; n <= gap.to && w.backfills; n++ {
		if !d.offered[number{gap.source, n}] {
			w.fail("gap: number %s%d of %s was given up on, but the hook never answered for it", gap.source, n, d.key)
		}
	}
}
