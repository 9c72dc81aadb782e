package consumer

import (
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	// maxNotes bounds what a view remembers; past it, the entity is reloaded.
	maxNotes = 4096
	// doomed marks the note of an event that only awaits its rejection hook.
	doomed store.Origin = 0
)

// view is an entity as it was loaded, plus what has been decided since. It may
// be wrong at any moment; the commit of its change is what proves it right.
type view struct {
	base, row      store.Entity
	baseWait, wait store.Wait
	// loadedHigh is the highest number that the store may know about.
	loadedHigh sequence.Number
	stored     bool
	// assignment is the one under which it was loaded. Before a later one, another
	// owner may have parked events that this process will never be delivered.
	assignment *assignment

	// line is the start of the entity's events in the order they drain: those
	// stored, and those admitted from the queue. beyond counts the stored ones
	// that follow it, and parked all the stored ones.
	line           []waiter
	beyond, parked int64
	notes          []store.Note
	resident       int64

	// admitted and recalled count from the front of the queue: events that were
	// judged, and events for which notes is complete.
	admitted, recalled int

	thisTurn

	oneWaiter [1]waiter // these back the slices of an entity with few events
	fewNotes  [4]store.Note
	oneStep   [1]store.Step
}

// thisTurn is what has been decided since the last commit.
type thisTurn struct {
	change     store.Change
	stop       stop
	duplicates int
	arrivals   int64
	bytes      int64
	// advanced: the version has risen, so no call may start before the commit.
	advanced bool
	// strict: a decision depends on exactly which events are parked.
	strict bool
	// leans: a record was turned away for the sake of one in line, which must
	// therefore be durable no later than it.
	leans bool
	// used: the entity's call is part of the change.
	used bool
	// reload: the view does not know enough to go on.
	reload bool
}

// waiter is an event in line.
type waiter struct {
	store.Park
	// ev is nil if the event is stored.
	ev   *event
	size int64
}

// open makes an empty view one of row.
func (v *view) open(row store.Entity, recalled int) {
	v.base, v.row, v.loadedHigh, v.stored, v.recalled = row, row, row.High, row.Revision != 0, recalled
	v.line, v.notes, v.change.History = v.oneWaiter[:0], v.fewNotes[:0], v.oneStep[:0]
}

// addDetail takes in what was read about an entity, of which up to pageSize
// parked events were asked for.
func (v *view) addDetail(d *store.Detail, pageSize int) {
	v.baseWait, v.wait, v.notes = d.Wait, d.Wait, d.Notes
	if v.parked = int64(len(d.Page)); len(d.Page) == pageSize {
		v.parked = max(v.parked, d.Parked)
	}
	v.beyond = v.parked - int64(len(d.Page))
	for _, row := range d.Page {
		v.line = append(v.line, waiter{Park: row.Park, size: row.Size})
		if v.resident += recordOverhead / 4; row.Body != nil {
			v.resident += row.Size
		}
	}
}

// spent says that the view cannot serve another turn. Events that were just
// parked are dropped with it, since their budget has been given back.
func (v *view) spent() bool {
	return v.reload || v.change.Raced || len(v.change.Park) > 0 || len(v.notes) > maxNotes
}

func (v *view) nextTurn() {
	v.base, v.baseWait = v.row, v.wait
	v.parked -= int64(len(v.change.Unpark))
	v.thisTurn = thisTurn{change: store.Change{History: v.change.History[:0]}}
}

// mayKnow reports whether the store may remember something about ev.
func (v *view) mayKnow(ev *event) bool {
	return v.stored && (ev.Seq <= v.loadedHigh || ev.before(v.row.Epoch))
}

func (v *view) note(origin store.Origin, id store.Identity) {
	if n := len(v.notes) - 1; n >= 0 && v.notes[n].Origin == store.FromParked &&
		v.notes[n].Probe == id.Probe && v.notes[n].Fingerprint == id.Fingerprint && origin == store.FromHistory {
		v.notes = v.notes[:n] // it has left the line at once
	}
	v.notes = append(v.notes, store.Note{Origin: origin, Probe: id.Probe, Fingerprint: id.Fingerprint, Type: id.Type, Epoch: v.row.Epoch})
}

// prior gathers what is remembered under an event's number. For an event that
// is in line, ev is nil, and only what has left the line counts.
func (v *view) prior(id store.Identity, ev *event, hasID bool) (p sequence.Prior) {
	for i := range v.notes {
		n := &v.notes[i]
		inLine := n.Origin == store.FromParked || n.Origin == doomed
		switch {
		case n.Probe != id.Probe, inLine && ev == nil:
		case n.Origin == store.FromSkips:
			p.Skipped = true
		case n.Epoch != v.row.Epoch:
			// After a reset, the same bytes are a repeat only in an older record.
			p.Same = p.Same || n.Fingerprint == id.Fingerprint && ev != nil && ev.before(v.row.Epoch)
		case n.Fingerprint == id.Fingerprint:
			p.Same = true
		case n.Origin == store.FromHistory || n.Origin == store.FromParked:
			p.Taken, p.Twin = true, p.Twin || !hasID && n.Type == id.Type
		}
	}
	return p
}

// insert puts w in line, and reports false if its place is among the stored
// events that are not loaded.
func (v *view) insert(w waiter) bool {
	i := len(v.line)
	if i > 0 && w.Before(v.line[i-1].Slot) {
		i, _ = slices.BinarySearchFunc(v.line, w.Slot, func(o waiter, s store.Slot) int {
			if o.Before(s) {
				return -1
			}
			return 1
		})
	} else if v.beyond > 0 {
		return false
	}
	v.line = slices.Insert(v.line, i, w)
	return true
}

// pop takes the first event out of line, with an outcome.
func (v *view) pop() {
	if !isGap(v.wait.Kind) && v.waitsOn(&v.line[0]) {
		v.wait = store.Wait{}
	}
	if head := &v.line[0]; head.ev != nil {
		head.ev.decided = true
	} else {
		v.change.Unpark = append(v.change.Unpark, head.Slot)
		v.bytes += head.size
	}
	v.row.Version++
	v.advanced = true
	if v.line[0], v.line = (waiter{}), v.line[1:]; len(v.line) == 0 {
		v.line = v.oneWaiter[:0]
	}
}
