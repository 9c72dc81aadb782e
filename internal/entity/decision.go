package entity

import (
	"fmt"

	"github.com/inorder/inorder/sequence"
)

// The most that one commit does for one entity.
const (
	MaxEvents = 1000
	maxBytes  = 4 << 20
)

// decision works out what one commit does to one entity. Events are admitted one
// at a time, and the line is drained after each, so no outcome depends on how they
// were batched.
type decision struct {
	*view
	p *Process
	e *Entity
	m *Machine
}

// stop is why draining cannot go on.
type stop uint8

const (
	free      stop = iota // it can, or the line is empty
	blocked               // the first event must wait; the view's wait says for what
	atCall                // it needs its call to end
	atCommit              // what came before it must be committed first
	atLoad                // it is not loaded, or its body is not
	atGapHook             // the gap hook is being asked
)

// runnable says that this process will go on with the line by itself.
func (s stop) runnable() bool { return s > blocked }

func (d *decision) advance() stop {
	spilling := d.e.spilling()
	for {
		d.stop = d.drain()
		if d.stop.runnable() && !spilling || d.admitted == len(d.e.queue) || d.full() {
			break
		}
		ev := d.e.queue[d.admitted]
		if d.admitted >= d.recalled && !d.knows(ev) {
			d.outgrown = true
			break
		}
		// An event that could not be consumed before this commit need not be part of it.
		if d.advanced() && !spilling && (d.e.contested || d.Staged != StagedNothing || len(d.line) == 0 && d.m.Handled[ev.Type] && !d.mayRun(ev.Type)) {
			break
		}
		d.admit(ev)
	}
	if d.stop == blocked {
		d.stop = d.timeGap()
	}
	return d.stop
}

func (d *decision) full() bool { return d.arrivals+len(d.Unpark) >= MaxEvents || d.bytes >= maxBytes }

// admit judges an arrival by its number: it is dropped, rejected or put in line.
func (d *decision) admit(ev *Event) {
	d.admitted++
	d.arrivals++
	d.bytes += ev.Size
	w := &Waiter{
		Identity: ev.Identity, Body: &ev.Body, Size: ev.Size, At: d.p.Now, Anonymous: ev.ID == "", arrived: ev,
		Slot: Slot{Rank: d.rank(ev), Arrival: Serial(d.Base.Revision+1, d.arrivals)},
	}
	outcome := d.judgeArrival(w)
	if (ev.Seq > d.Row.Last || ev.Seq < d.m.Rules.First) && (outcome == DropDuplicate || outcome == RejectConflict) {
		d.reliance |= onLine
	}
	switch outcome {
	case DropDuplicate:
		ev.decided = true
		if d.Duplicates++; ev.Seq != sequence.None && ev.Seq <= d.Row.Floor && d.Row.Last == d.Row.Floor {
			// After a reset, only its time will tell it from the new numbering's.
			d.Row.FloorAt = max(d.Row.FloorAt, ev.Record.Time.UnixMicro()+1)
		}
		return
	case RejectConflict, RejectStale:
		d.turnAway(w, outcome)
		return
	case HoldBelowFirst:
		d.violate(Conflict, &w.Identity, d.m.belowFirst(w.Seq))
	case ParkAtGap:
		missing := Span{max(d.Row.High+1, d.m.Rules.First), w.Seq - 1}
		d.violate(Gap, &w.Identity, fmt.Sprintf("%d arrived before %s", w.Seq, missing.bare()))
	}
	if d.m.unnumbered() {
		d.follow(ev)
	}
	d.Row.High = max(d.Row.High, w.Seq)
	d.enter(w)
}

// rank places an arrival by its number. Increasing numbers are sorted only among
// events that wait anyway: otherwise an event must meet what came of those before it.
func (d *decision) rank(ev *Event) int64 {
	if d.m.increasing() && (d.stop != blocked || d.wait.Kind == WaitReady) {
		return max(int64(ev.Seq), d.lastRank())
	}
	return max(int64(ev.Seq), 0)
}

func (d *decision) judgeArrival(w *Waiter) Outcome {
	lowest := w.Seq
	if len(d.line) > 0 {
		lowest = min(lowest, d.line[0].Seq)
	}
	d.Row.join(d.m, lowest)
	var prior sequence.Prior
	if w.Seq <= d.Row.High || d.Row.ResetAt != 0 {
		prior = d.prior(w, w.arrived)
	}
	outcome, _ := Judge(d.m, &d.Row, &w.Identity, prior, true)
	return outcome
}

// turnAway rejects an arrival for its number. If it needs the rejection hook it
// goes first in line, though not before an event whose handler has started.
func (d *decision) turnAway(w *Waiter, outcome Outcome) {
	d.reliance |= onParked
	if w.Verdict = verdictOf(outcome); !d.compensates(w) {
		w.arrived.decided = true
		d.keepRejected(w, d.refusal(w), false)
		return
	}
	if w.Rank = rankFirst; d.stop == atCall && d.e.call.forEvent() {
		w.Rank = d.line[0].Rank
	}
	d.enter(w)
}

func verdictOf(o Outcome) string {
	if o == RejectConflict {
		return Conflict
	}
	return Stale
}

// follow notes where an unnumbered entity's records come from.
func (d *decision) follow(ev *Event) {
	if d.Row.Place != 0 && d.Row.Place != ev.Place {
		d.violate(PartitionChange, &ev.Identity, "it now arrives on "+ev.Record.Partition.String())
	}
	d.Row.Place, d.Row.Offset = ev.Place, int64(ev.Record.Offset)
}

func (d *decision) enter(w *Waiter) {
	if !d.insert(w) {
		d.park(w)
	}
}

func (d *decision) park(w *Waiter) {
	w.arrived.decided = true
	if d.Park = append(d.Park, *w); d.m.unnumbered() {
		d.remember(w.Fingerprint)
	}
}

func (d *decision) violate(kind string, id *Identity, detail string) {
	if kind != IllegalTransition {
		d.reliance |= onParked
	}
	d.Violations = append(d.Violations, Violation{Kind: kind, Type: id.Type, Seq: id.Seq, State: d.Row.State, Detail: detail})
}

// seal completes the change, and reports whether it writes anything.
func (d *decision) seal() bool {
	if !d.carriesLine() {
		for i := range d.line {
			if w := &d.line[i]; w.arrived != nil {
				d.park(w)
			}
		}
	}
	switch d.Row.Waiting = d.loaded.Parked+int64(d.ParkedDelta()) > 0; {
	case !d.Row.Waiting:
		d.wait = Wait{}
	case d.stop.runnable():
		d.lease()
	}
	if d.Row.Waiting && (d.wait != d.loaded.Wait || len(d.Park)+len(d.Unpark) > 0) {
		d.Wait = new(d.wait)
	}
	if d.Row == d.Base && d.Wait == nil && len(d.Rejections)+len(d.Violations) == 0 {
		return false
	}
	if len(d.Steps) > 0 {
		d.record(d.Steps)
	}
	d.Row.Revision, d.At = d.Base.nextRevision(d.p.Now), d.p.Now
	// Only dense numbers prove that nothing parked meanwhile should have come first.
	if d.m.dense() && d.advanced() && d.reliance&onParked == 0 && len(d.Park) == 0 {
		d.lenientFor = d.p.Owner
	}
	return true
}

// carriesLine says that the events in line need not be parked: they are about to
// run, and would be judged the same if a crash made them arrive again.
func (d *decision) carriesLine() bool {
	if d.stop != atCommit || !d.m.dense() || d.e.spilling() || len(d.Park) > 0 || d.reliance&onLine != 0 {
		return false
	}
	for i := range d.line {
		if ev := d.line[i].arrived; ev != nil && ev.Tenure == 0 {
			return false
		}
	}
	return true
}
