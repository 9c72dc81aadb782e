package entity

import "slices"

const (
	// maxRemembered bounds the notes and the blocks of a source in a view, and maxLines
	// its lines; past either, the entity is loaded again.
	maxRemembered, maxLines = 64, 512
	// waiterSize is about the memory of a stored event in line, without its body.
	waiterSize = 384
)

// view is an entity as it was loaded, plus what has been decided since. It may be
// wrong at any moment; the commit of its change is what proves it right.
type view struct {
	// admitted and recalled count from the front of the queue: events that were
	// judged, and events that the load asked about.
	admitted, recalled int
	// slots counts those of its revision that arrivals have taken.
	slots int
	// lookupFailure is what came of asking where an unseen entity stands.
	lookupFailure error
	memory        int64
	few           *few
	draft

	oneWaiter [1]Waiter // these back the slices of an entity with few events
	oneStep   [1]Step
	// loaded keeps its Row. Its sources, lines, deadlines and data are as decided.
	loaded Load
}

// few backs the slices of an entity with a few more, as most have while a backlog lasts.
type few struct {
	steps [6]Step
	run   [6]Task
}

// makeRoom has the draft take n more steps, and returns room for a run of as many.
func (v *view) makeRoom(p *Process, n int) []Task {
	if n += len(v.Steps); n > len(v.few.steps) {
		v.Steps = slices.Grow(v.Steps, n-len(v.Steps))
		return make([]Task, 0, n)
	}
	if v.few == nil {
		v.few = p.spareFew.Get()
	}
	v.Steps = append(v.few.steps[:0], v.Steps...)
	return v.few.run[:0]
}

// draft is what has been decided since the last commit.
type draft struct {
	progress
	Change
}

// progress is how far a draft has come.
type progress struct {
	// stop is why the decision does not go on. If it is runnable, it will go on at next.
	stop     stop
	next     *Line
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
	v.Base, v.Row, v.Deadlines, v.recalled = l.Row, l.Row, l.Deadlines, len(l.queue)
	v.Steps, l.queue = v.oneStep[:0], nil
	for _, line := range l.Lines {
		if line.Wait.Kind != "" || line.Parked > 0 {
			line.wait, line.beyond = line.Wait, line.Parked-int64(len(line.Page))
		}
		for i := range line.Page {
			if v.memory += waiterSize; line.Page[i].Body != nil {
				v.memory += line.Page[i].Size
			}
		}
	}
	if len(l.Page) == 0 {
		l.Page = v.oneWaiter[:0]
	}
}

// advanced says that the version has risen, so no call may start before the commit.
func (v *view) advanced() bool { return v.Row.Version != v.Base.Version }

// spent says that the view cannot serve after its commit. Events that were just
// parked go with it, since their memory has been handed back.
func (v *view) spent() bool {
	if spent := v.outgrown || v.raced || v.Staged == StagedCode || len(v.loaded.Lines) > maxLines; spent || v.OnlyRow {
		return spent
	}
	return v.Removes || len(v.Park)+len(v.Sightings) > 0 ||
		len(v.Rejections)+len(v.Blocks) > 0 &&
			slices.ContainsFunc(v.loaded.Sources, func(s *Source) bool { return len(s.Notes)+len(s.Blocks) > maxRemembered })
}

func (v *view) nextDraft() {
	if !v.OnlyRow {
		v.takeInRest()
	}
	if v.reconsider(); v.admitted == 0 || v.Row.Revision != v.Base.Revision { // otherwise events in line still have some
		v.slots = 0
	}
	v.progress, v.Base, v.Steps, v.Staged, v.OnlyRow, v.lenientFor = progress{}, v.Row, v.Steps[:0], StagedNothing, false, 0
}

// takeInRest makes what has been committed part of what is stored.
func (v *view) takeInRest() {
	l := &v.loaded
	for _, line := range l.Lines {
		line.Wait, line.Parked, line.unparks = line.wait, line.Parked-line.unparks, 0
	}
	for _, b := range v.Blocks {
		src := l.findSource(b.Source)
		src.Blocks = append(src.Blocks, b)
	}
	for i := range v.Rejections {
		r := &v.Rejections[i]
		src := l.findSource(r.Source)
		src.Notes = append(src.Notes, Note{FromRejected, r.Seq, r.Fingerprint, r.ResetAt})
	}
	v.Rest = Rest{Deadlines: v.Deadlines}
}

// knows reports whether the view can judge an event that came after its load.
// Before a later tenure, another owner may have parked events that this process
// will never be delivered.
func (v *view) knows(ev *Event) bool {
	l := &v.loaded
	if line := l.findLine(l.Machine.lineOf(&ev.Identity)); l.Partial && (line == nil || line.Unread) {
		return false
	}
	src := l.OpenSource(ev.Source)
	return !src.Unread && !l.inDoubt(src, ev) && (ev.Tenure == 0 || ev.Tenure == l.tenure)
}

// pop takes a line's first event out of it, with an outcome.
func (v *view) pop(l *Line) {
	head := &l.Page[0]
	switch {
	case l.wait.Kind == "":
	case !l.wait.Kind.isGap() && l.waitsOn(head):
		l.wait = Wait{}
	case l.holdsAnother(head):
		l.wait.Stamps, l.wait.Attempts = "", 0
	default:
		l.wait.Stamps = ""
	}
	if head.arrived != nil {
		head.arrived.decided = true
	} else {
		v.Unpark, l.unparks = append(v.Unpark, Spot{l.ID, head.Slot}), l.unparks+1
		v.bytes += head.Size
		l.source.Notes = slices.DeleteFunc(l.source.Notes, func(n Note) bool {
			return n.Origin == FromLine && n.Seq == head.Seq && n.Fingerprint == head.Fingerprint
		})
	}
	v.Row.Version++
	l.source.Version = v.Row.Version
	if *head = (Waiter{}); len(l.Page) == 1 {
		l.Page = l.Page[:0]
	} else {
		l.Page = l.Page[1:]
	}
	v.reconsider() // the state may have changed, or a hold ended
}

// reconsider forgets why the lines do not go on.
func (v *view) reconsider() {
	for _, l := range v.loaded.Lines {
		l.stop = free
	}
}
