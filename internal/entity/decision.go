package entity

import (
	"cmp"
	"fmt"

	"github.com/inorder/inorder/sequence"
)

// The most that one commit does for one entity.
const (
	MaxEvents = 1000
	maxBytes  = 4 << 20
)

// decision works out what one commit does to one entity. Events are admitted one
// at a time, and the lines are drained after each, so no outcome depends on how they
// were batched.
type decision struct {
	*view
	p *Process
	e *Entity
	m *Machine
	// line is the one being seen to, and src its source.
	line *Line
	src  *Source
}

func (d *decision) turnTo(l *Line) { d.line, d.src = l, l.source }

// stop is why draining cannot go on.
type stop uint8

const (
	free      stop = iota // it can, or the line is empty
	aside                 // the line's first event must wait, and other lines may pass it
	blocked               // it must wait, and they with it
	atCall                // it needs its call to end
	atCommit              // what came before it must be committed first
	atLoad                // it is not loaded, or its body is not
	atGapHook             // the gap hook is being asked
)

// runnable says that this process will go on with the line by itself.
func (s stop) runnable() bool { return s > blocked }

func (d *decision) advance() stop {
	if d.loaded.Forgotten {
		return d.dropForgotten()
	}
	spilling := d.e.spilling()
	for {
		if d.stop = d.drain(); !d.stop.runnable() && d.raiseDeadline() {
			continue
		}
		if d.stop.runnable() && !spilling || d.admitted == len(d.e.queue) || d.full() {
			break
		}
		ev := d.e.queue[d.admitted]
		if d.admitted >= d.recalled && !d.knows(ev) {
			d.outgrown = true
			break
		}
		d.turnTo(d.loaded.OpenLine(d.m.lineOf(&ev.Identity)))
		// An event that could not be consumed before this commit need not be part of it.
		if d.advanced() && !spilling && (d.e.contested || d.Staged != StagedNothing || len(d.line.Page) == 0 && d.m.handles(ev.Type) && !d.mayRun(ev.Type)) {
			break
		}
		d.admit(ev)
	}
	for _, l := range d.loaded.Lines {
		if d.turnTo(l); l.stop == aside && !l.Unread && d.timeWait() == atGapHook {
			d.stop, d.next = atGapHook, l
		}
	}
	d.resumeDeadlines()
	d.remove()
	return d.stop
}

func (d *decision) full() bool { return d.arrivals+len(d.Unpark) >= MaxEvents || d.bytes >= maxBytes }

// waiter returns an arrival as it would stand in line.
func (d *decision) waiter(ev *Event) Waiter {
	d.arrivals++
	d.slots++
	d.bytes += ev.Size
	return Waiter{
		Identity: ev.Identity, Body: &ev.Body, Size: ev.Size, At: d.p.Now, Anonymous: ev.ID == "", arrived: ev, Apart: d.line.ID.Type != "",
		Slot: Slot{Rank: d.rank(ev), Arrival: Serial(d.Base.Revision+1, d.slots)},
	}
}

// admit judges an arrival by its number: it is dropped, rejected or put in line.
func (d *decision) admit(ev *Event) {
	d.admitted++
	src, w := d.src, new(d.waiter(ev))
	outcome := d.judgeArrival(w)
	if ev.Wide != "" && outcome != DropDuplicate {
		src.Place = cmp.Or(src.Place, ev.Place) // from now on its events are known by their fingerprints
	}
	if (ev.Seq > src.Last || ev.Seq < d.m.Rules.First) && (outcome == DropDuplicate || outcome == RejectConflict) {
		d.reliance |= onLine
	}
	switch outcome {
	case DropDuplicate:
		ev.decided = true
		if d.Duplicates++; ev.Seq != sequence.None && ev.Seq <= src.Floor && src.Last == src.Floor {
			// After a reset, only its time will tell it from the new numbering's.
			src.FloorAt = max(src.FloorAt, ev.Record.Time.UnixMicro()+1)
		}
		return
	case RejectConflict, RejectStale:
		d.turnAway(w, outcome)
		return
	case HoldBelowFirst:
		d.violate(Conflict, &w.Identity, d.m.belowFirst(w.Seq))
	case ParkAtGap:
		missing := Span{max(src.High+1, d.m.Rules.First), w.Seq - 1}
		d.violate(Gap, &w.Identity, fmt.Sprintf("%d arrived before %s", w.Seq, missing.bare()))
	}
	if d.m.unnumbered() {
		d.follow(ev)
	}
	if w.Apart && d.line.stop == aside && d.line.wait.Kind.Defers() { // it is of the same type
		d.countEarly(w)
	}
	if src.High = max(src.High, w.Seq); ev.supplied {
		d.Unrecorded = ByGapHook
	}
	d.enter(w)
}

// rank places an arrival by its number. Increasing numbers are sorted only among
// events that wait anyway: otherwise an event must meet what came of those before it.
func (d *decision) rank(ev *Event) int64 {
	if l := d.line; d.m.increasing() && (l.stop == free || l.wait.Kind == WaitReady || l.wait.Kind == WaitQueued) {
		return max(int64(ev.Seq), l.lastRank())
	}
	return max(int64(ev.Seq), 0)
}

func (d *decision) judgeArrival(w *Waiter) Outcome {
	lowest := w.Seq
	if len(d.line.Page) > 0 {
		lowest = min(lowest, d.line.Page[0].Seq)
	}
	d.join(lowest)
	var prior sequence.Prior
	if w.Seq <= d.src.High || d.src.ResetAt != 0 {
		prior = d.prior(w, w.arrived)
	}
	outcome, _ := Judge(d.m, &d.Row, &d.src.Numbering, &w.Identity, prior, true)
	return outcome
}

// turnAway rejects an arrival for its number. If it needs the rejection hook it
// goes first in line, though not before an event whose handler has started.
func (d *decision) turnAway(w *Waiter, outcome Outcome) {
	if d.reliance |= onParked; d.src.Wide != "" {
		d.src.High = max(d.src.High, w.Seq) // so that a repeat of it is looked for
	}
	if w.Verdict = verdictOf(outcome); !d.compensates(w) {
		if w.arrived.decided = true; w.Wide != "" {
			d.remember(w.Fingerprint)
		}
		d.keepRejected(w, d.refusal(w), false)
		return
	}
	if w.Rank = rankFirst; d.stop == atCall && d.next == d.line && d.e.call.forEvent() {
		w.Rank = d.line.Page[0].Rank
	}
	d.enter(w)
}

func verdictOf(o Outcome) string {
	if o == RejectConflict {
		return Conflict
	}
	return Stale
}

// follow notes where a source's unnumbered records come from.
func (d *decision) follow(ev *Event) {
	if d.src.Place != 0 && d.src.Place != ev.Place {
		d.violate(PartitionChange, &ev.Identity, "it now arrives on "+ev.Record.Partition.String())
	}
	d.src.Place, d.src.Offset = ev.Place, int64(ev.Record.Offset)
}

func (d *decision) enter(w *Waiter) {
	if d.line.stop == blocked { // w may get in front of what holds the others back
		d.reconsider()
	}
	if d.line.stop = free; !d.line.insert(w) {
		d.park(w)
	}
}

func (d *decision) park(w *Waiter) {
	w.arrived.decided = true
	d.line.parks++
	if d.Park = append(d.Park, *w); w.Seq == sequence.None {
		d.remember(w.Fingerprint)
	}
}

func (d *decision) violate(kind string, id *Identity, detail string) {
	if kind != IllegalTransition {
		d.reliance |= onParked
	}
	d.Violations = append(d.Violations, Violation{
		Kind: kind, Source: d.src.Name, Type: id.Type, Seq: max(id.Seq, sequence.None), State: d.Row.State, Detail: detail,
	})
}
