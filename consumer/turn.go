package consumer

import (
	"fmt"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// The most that one commit does for one entity.
const (
	maxTurnEvents = 1000
	maxTurnBytes  = 4 << 20
)

// turn decides what one commit does to one entity. It does no I/O. Events are
// admitted one at a time, and the line is drained after each, so no outcome
// depends on how they were batched.
type turn struct {
	*view
	p *pipeline
	e *entity
	m *machine
}

// stop is why draining cannot go on.
type stop int

const (
	free     stop = iota // it can, or the line is empty
	blocked              // the first event must wait; the view's wait says for what
	atCall               // it needs its call to end
	atCommit             // what came before it must be committed first
	atLoad               // it is not loaded, or its body is not
	atHook               // the gap hook is being asked
)

// runnable says that this process will go on with the line by itself.
func (s stop) runnable() bool { return s > blocked }

func (t *turn) advance() stop {
	spilling := t.e.spilling()
	for {
		t.stop = t.drain()
		if t.stop.runnable() && !spilling || t.admitted == len(t.e.queue) || t.full() {
			break
		}
		ev := t.e.queue[t.admitted]
		if t.admitted >= t.recalled && (t.mayKnow(ev) || ev.chunk != nil && ev.chunk.assignment != t.assignment) {
			t.reload = true
			break
		}
		// An event that could not start before this commit need not be part of it.
		if t.advanced && !spilling && (t.e.trouble.outdated || len(t.line) == 0 && t.m.handlers[ev.Type] != nil) {
			break
		}
		t.admit(ev)
	}
	if t.stop == blocked {
		t.stop = t.timeGap()
	}
	return t.stop
}

func (t *turn) full() bool {
	return int(t.arrivals)+len(t.change.Unpark) >= maxTurnEvents || t.bytes >= maxTurnBytes
}

// admit judges an arrival by its number: it is dropped, rejected or put in line.
func (t *turn) admit(ev *event) {
	t.admitted++
	t.arrivals++
	t.bytes += ev.cost
	w := waiter{ev: ev, size: ev.cost, Park: store.Park{
		Identity: ev.Identity, Body: &ev.Body, At: t.p.micros,
		Slot: store.Slot{Rank: int64(max(ev.Seq, 0)), Arrival: store.FirstArrival(t.base.Revision+1) + t.arrivals},
	}}
	verdict := t.classify(ev)
	t.leans = t.leans || ev.Seq > t.row.Last && (verdict == sequence.Duplicate || verdict == sequence.Conflict)
	switch verdict {
	case sequence.Duplicate:
		ev.decided = true
		t.duplicates++
		return
	case sequence.Conflict, sequence.Stale:
		t.strict, w.Verdict = true, verdict.String()
		if t.m.onReject == nil {
			ev.decided = true
			t.keepRejected(&w, t.refusal(&w), 0)
			return
		}
		// It goes first, but not before an event whose handler has started.
		if w.Rank = store.RankFirst; t.e.call != nil && t.e.call.gap == nil && len(t.line) > 0 && t.stop == atCall {
			w.Rank = t.line[0].Rank
		}
		t.note(doomed, w.Identity)
		t.enter(w)
		return
	case sequence.BelowFirst:
		t.violate(store.Conflict, w.Identity, t.belowFirst(w.Seq))
	case sequence.Gap:
		from := max(t.row.High+1, t.m.sequence.First)
		t.violate(store.Gap, w.Identity, fmt.Sprintf("%d arrived before %s", w.Seq, span(from, w.Seq-1)))
	case sequence.Next, sequence.Early:
	}
	if t.m.unnumbered() {
		t.follow(ev)
	}
	t.row.High = max(t.row.High, w.Seq)
	t.note(store.FromParked, w.Identity)
	t.enter(w)
}

func (t *turn) classify(ev *event) sequence.Verdict {
	lowest := ev.Seq
	if len(t.line) > 0 {
		lowest = min(lowest, t.line[0].Seq)
	}
	t.row.Position = t.m.sequence.Join(t.row.Position, lowest)
	at := t.row.Position
	var prior sequence.Prior
	if ev.Seq <= at.High || t.row.Epoch != 0 {
		prior = t.prior(ev.Identity, ev, ev.ID != "")
	}
	switch {
	case t.m.unnumbered():
		// Pruning leaves only a position and a time to know a repeat by.
		prior.Same = prior.Same || ev.before(int64(at.Floor)) && int64(ev.Record.Offset) <= t.row.Offset &&
			placeOf(ev.Record.Partition) == t.row.Place
	case !t.m.dense() && t.stop == blocked:
		// Events that wait anyway can still be put in order.
		at.High = at.Last
	}
	return t.m.sequence.Classify(at, ev.Seq, prior)
}

// follow notes where an unnumbered entity's records come from.
func (t *turn) follow(ev *event) {
	place := placeOf(ev.Record.Partition)
	if t.row.Place != 0 && t.row.Place != place {
		t.violate(store.PartitionChange, ev.Identity, "it now arrives on "+ev.Record.Partition.String())
	}
	t.row.Place, t.row.Offset = place, int64(ev.Record.Offset)
}

func (t *turn) enter(w waiter) {
	if !t.insert(w) {
		t.park(&w)
	}
}

func (t *turn) park(w *waiter) {
	w.ev.decided = true
	t.change.Park = append(t.change.Park, w.Park)
}

func (t *turn) violate(kind string, id store.Identity, detail string) {
	t.strict = t.strict || kind != store.IllegalTransition
	t.change.Violations = append(t.change.Violations,
		store.Violation{Kind: kind, Type: id.Type, Seq: id.Seq, State: t.row.State, Detail: detail})
}

// seal completes the turn's change, and reports whether it writes anything.
func (t *turn) seal() bool {
	c := &t.change
	if !t.carriesLine() {
		for i := range t.line {
			if w := &t.line[i]; w.ev != nil {
				t.park(w)
			}
		}
	}
	t.row.Waiting = t.parked+int64(len(c.Park)-len(c.Unpark)) > 0
	switch {
	case !t.row.Waiting:
		t.wait = store.Wait{}
	case t.stop.runnable():
		t.lease()
	}
	if c.EndWait = t.base.Waiting && !t.row.Waiting; t.row.Waiting && (t.wait != t.baseWait || len(c.Park)+len(c.Unpark) > 0) {
		c.Wait = new(t.wait)
	}
	if t.row == t.base && t.base.Revision != 0 && c.Wait == nil && len(c.Rejections)+len(c.Violations) == 0 {
		return false
	}
	t.row.Revision++
	c.Ref, c.At, c.Entity = t.e.ref(), t.p.micros, t.row
	c.BaseVersion, c.BaseRevision = t.base.Version, t.base.Revision
	// Only dense numbers prove that nothing parked meanwhile should have come first.
	c.Lenient = t.m.dense() && t.advanced && !t.strict && len(c.Park) == 0
	return true
}

// carriesLine says that the events in line need not be parked: they are about to
// run, and would be judged the same if a crash made them arrive again.
func (t *turn) carriesLine() bool {
	if t.stop != atCommit || !t.m.dense() || t.e.spilling() || len(t.change.Park) > 0 || t.leans {
		return false
	}
	for i := range t.line {
		if ev := t.line[i].ev; ev != nil && ev.chunk == nil {
			return false
		}
	}
	return true
}

func span(from, to sequence.Number) string {
	if from == to {
		return fmt.Sprint(from)
	}
	return fmt.Sprintf("%d to %d", from, to)
}
