package entity

import "slices"

const (
	// maxRemembered bounds the notes and the blocks of a view; past it, the entity is loaded again.
	maxRemembered = 64
	// waiterSize is about the memory of a stored event in line, without its body.
	waiterSize = 384
)

// view is an entity as it was loaded, plus what has been decided since. It may be
// wrong at any moment; the commit of its change is what proves it right.
type view struct {
	loaded Load
	draft

	// wait is the entity's as it has been decided. loaded has it as it is stored.
	wait Wait
	// line is the start of the entity's events in the order they drain: those
	// stored, and those admitted from the queue. beyond counts the stored ones
	// that follow it.
	line   []Waiter
	beyond int64
	// admitted and recalled count from the front of the queue: events that were
	// judged, and events that the load asked about.
	admitted, recalled int
	// lookupFailure is what came of asking where an unseen entity stands.
	lookupFailure error
	memory        int64

	oneWaiter [1]Waiter // these back the slices of an entity with few events
	oneStep   [1]Step
}

// draft is what has been decided since the last commit.
type draft struct {
	Change
	stop     stop
	arrivals int
	bytes    int64
	reliance reliance
	// run is the events that were consumed ahead of their pure handlers.
	run []Task
	// callUsed says that the result of the entity's call is part of the change.
	callUsed bool
	// outgrown says that the view does not know enough to go on.
	outgrown bool
}

// reliance is what a draft's decisions rest on, beyond the entity's version.
type reliance uint8

const (
	// onParked: on exactly which events are parked.
	onParked reliance = 1 << iota
	// onLine: on an event in line, for whose sake another was turned away. It
	// must therefore be durable no later than that one.
	onLine
)

// open starts deciding from what was loaded.
func (v *view) open() {
	l := &v.loaded
	v.Base, v.Row, v.wait = l.Row, l.Row, l.Wait
	v.line, v.beyond, v.recalled = l.Page, l.Parked-int64(len(l.Page)), len(l.queue)
	v.Steps, l.Page, l.queue = v.oneStep[:0], nil, nil
	for i := range v.line {
		if v.memory += waiterSize; v.line[i].Body != nil {
			v.memory += v.line[i].Size
		}
	}
	if len(v.line) == 0 {
		v.line = v.oneWaiter[:0]
	}
}

// advanced says that the version has risen, so no call may start before the commit.
func (v *view) advanced() bool { return v.Row.Version != v.Base.Version }

// spent says that the view cannot serve after its commit. Events that were just
// parked go with it, since their memory has been handed back.
func (v *view) spent() bool {
	return v.outgrown || v.raced || v.Staged == StagedCode || len(v.Park)+len(v.Sightings) > 0 ||
		len(v.Rejections)+len(v.Blocks) > 0 && len(v.loaded.Notes)+len(v.loaded.Blocks) > maxRemembered
}

func (v *view) nextDraft() {
	l := &v.loaded
	l.Wait, l.Parked, l.Blocks = v.wait, l.Parked-int64(len(v.Unpark)), append(l.Blocks, v.Blocks...)
	for i := range v.Rejections {
		l.Notes = append(l.Notes, Note{FromRejected, v.Rejections[i].Seq, v.Rejections[i].Fingerprint, v.Row.ResetAt})
	}
	v.draft = draft{Change: Change{Base: v.Row, Row: v.Row, Steps: v.Steps[:0]}}
}

// knows reports whether the view can judge an event that came after its load.
// Before a later tenure, another owner may have parked events that this process
// will never be delivered.
func (v *view) knows(ev *Event) bool {
	return !inDoubt(&v.loaded.Row, ev) && (ev.Tenure == 0 || ev.Tenure == v.loaded.tenure)
}

// lastRank is that of the last event in line, stored or not.
func (v *view) lastRank() int64 {
	switch {
	case v.beyond > 0:
		return v.loaded.LastRank
	case len(v.line) > 0:
		return v.line[len(v.line)-1].Rank
	}
	return 0
}

// insert puts w in line, and reports false if its place is among the stored events
// that are not loaded.
func (v *view) insert(w *Waiter) bool {
	i := len(v.line)
	if i > 0 && w.before(v.line[i-1].Slot) {
		i, _ = slices.BinarySearchFunc(v.line, w.Slot, func(o Waiter, s Slot) int {
			if o.before(s) {
				return -1
			}
			return 1
		})
	} else if v.beyond > 0 {
		v.loaded.LastRank = max(v.loaded.LastRank, w.Rank)
		return false
	}
	v.line = slices.Insert(v.line, i, *w)
	return true
}

// pop takes the first event out of line, with an outcome.
func (v *view) pop() {
	head := &v.line[0]
	if v.wait.Stamps = ""; !v.wait.Kind.isGap() && v.waitsOn(head) {
		v.wait = Wait{}
	} else if v.holdsAnother(head) {
		v.wait.Attempts = 0
	}
	if head.arrived != nil {
		head.arrived.decided = true
	} else {
		v.Unpark = append(v.Unpark, head.Slot)
		v.bytes += head.Size
		v.loaded.Notes = slices.DeleteFunc(v.loaded.Notes, func(n Note) bool {
			return n.Origin == FromLine && n.Seq == head.Seq && n.Fingerprint == head.Fingerprint
		})
	}
	v.Row.Version++
	if *head, v.line = (Waiter{}), v.line[1:]; len(v.line) == 0 {
		v.line = v.oneWaiter[:0]
	}
}
