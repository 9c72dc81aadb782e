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
	taken := r.history[first:]
	for _, s := range taken {
		if s.outcome == "applied" || !r.now.isParked(s.event) {
			r.refuse("history", "%v is taken back, but was applied or is not parked again", s.step)
		}
	}
	if r.history = r.history[:first]; r.mode == sequence.Arrival {
		r.last -= int64(len(taken))
	} else {
		r.last = max(taken[0].lastBefore, r.floor)
	}
	r.saw("a rewind in " + string(r.mode))
}

// followStanding follows an import, or the answer of the lookup hook.
func (r *review) followStanding() {
	s := r.door.standing
	switch {
	case r.unseen && !r.now.unknown:
		if r.unseen = false; r.door.unknowable && r.by.role != importing {
			r.refuse("standing", "it stands somewhere, though the hook has never answered")
		}
		r.saw("a standing by " + string(r.by.role))
	case r.by.role != importing:
		return
	case r.numbering > 0:
		r.refuse("standing", "it is imported after a reset")
	case s.seq == nil || int64(*s.seq) <= r.last:
		if slices.ContainsFunc(r.history, func(s entry) bool { return s.outcome == "applied" }) {
			r.refuse("standing", "it is moved back to %s", s.state)
		}
	default:
		r.saw("an import ahead")
	}
	if s == nil {
		return
	}
	if r.state = s.state; s.seq == nil {
		r.joining = r.last == 0
		return
	}
	if r.last = max(r.last, int64(*s.seq)); r.mode != sequence.Arrival {
		r.floor, r.forgiven = max(r.floor, int64(*s.seq)), max(r.forgiven, int64(*s.seq))
	}
}

func (r *review) followReset() {
	if r.now.resetAt == r.resetAt {
		return
	}
	if r.by.role != repairing || r.door.resets == 0 {
		r.refuse("history", "its numbering starts afresh, and nobody asked for that")
	}
	if slices.ContainsFunc(r.now.parked, kept.isRefusal) {
		r.refuse("verdict", "after a reset, some of %v are still refused for their old numbers", r.now.parked)
	}
	r.numbering, r.last, r.floor, r.skipped = r.numbering+1, 0, -1, nil
	r.saw("a reset in " + string(r.mode))
}

func (r *review) followSkips() {
	for _, gap := range r.now.skips {
		if slices.Contains(r.skipped, gap) {
			continue
		}
		if len(r.parked) == 0 || gap != (span{r.last + 1, r.parked[0].event.seq - 1}) {
			r.refuse("gap", "%v is skipped after %d, with %v parked", gap, r.last, r.parked)
		}
		if r.db.skippedByTimeout(r.door.key, r.version) {
			r.requireHopeless(gap)
		} else if r.saw("a gap skipped on request"); r.door.skips == 0 {
			r.refuse("gap", "%v is skipped, and nobody asked for that", gap)
		}
		r.skipped, r.last = append(r.skipped, gap), gap.to
	}
}

// requireHopeless checks that the hook had its chance, and that lag is not taken for loss.
func (r *review) requireHopeless(gap span) {
	r.saw("a gap skipped by its timeout")
	r.requireOffered(r.door, gap.from, gap.to)
	for _, in := range slices.Concat(r.broker.logs[:]...) {
		if e := in.event; e != nil && e.door == r.door && gap.has(e.seq) && in.at.UnixMicro() < r.overdueAt && !r.durable(e) {
			r.refuse("gap", "%v is skipped, but was in the log in time", e)
		}
	}
}
