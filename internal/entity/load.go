package entity

import (
	"cmp"
	"slices"

	"github.com/inorder/inorder/sequence"
)

const (
	// maxSources is the most sources whose arrivals one load is for.
	maxSources = 64
	// linesOfGroup is the most lines of one group that a load reads, beside those asked for.
	linesOfGroup = 16
)

// Load asks for the snapshot from which to decide about an entity's events. While
// it is being filled, nothing else of the entity may be touched through it.
type Load struct {
	Snapshot
	// Draining asks for long pages. Body asks for that event's, and LargeData for the
	// entity's, whatever their sizes. Extra is those sizes.
	Draining  bool
	Body      *Spot
	LargeData bool
	Extra     int64
	// Partial is for the store to set: not all of the lines that wait are at hand.
	Partial bool
	// Secret is for the store: it keys the digests of forgotten keys, if there are any.
	Secret string

	queue    []*Event
	tenure   Tenure
	leased   []LineID
	standing *Standing
	woken    bool
}

// Open puts at hand the lines that the load is for, once it has its row: those of the
// first arrivals, and those that this process has leased.
func (l *Load) Open() {
	for i, ev := range l.queue {
		if l.OpenLine(l.Machine.lineOf(&ev.Identity)); len(l.Sources) > maxSources {
			l.queue = l.queue[:i+1]
			break
		}
	}
	for _, id := range l.leased[:min(len(l.leased), maxSources)] {
		l.OpenLine(id)
	}
	if l.Body != nil {
		l.OpenLine(l.Body.Line)
	}
	if l.standing != nil && l.Row.Unseen {
		l.standing.Open(&l.Snapshot)
	}
}

// Waits counts those that were found.
func (l *Load) Waits() (n int) {
	for _, line := range l.Lines {
		if line.Parked > 0 {
			n++
		}
	}
	return n
}

// Groups returns those to read, by arrival, of an entity with too many waits to read
// them all, and how many of each. At least one of those is then left Unread, to
// stand for the rest.
func (l *Load) Groups() (groups []Group, n int) {
	groups = []Group{GroupHolds, GroupQueued, GroupGap, GroupOverdue}
	for _, event := range l.Machine.Table.Events() {
		for _, name := range l.Machine.Table.EventNames(event) {
			groups = append(groups, deferredGroup(name))
		}
	}
	for _, line := range l.Lines {
		if !line.Unread {
			n++
		}
	}
	return groups, n + linesOfGroup + 1
}

// ChooseLines opens more of the lines whose waits were found: the first that can go on.
func (l *Load) ChooseLines() {
	slices.SortFunc(l.Lines[1:], func(a, b *Line) int { return cmp.Compare(a.Wait.Arrival, b.Wait.Arrival) })
	chosen := map[Group]int{}
	for _, line := range l.Lines {
		if group := line.Wait.Group(); line.Unread && (!l.Partial || chosen[group] < linesOfGroup && !l.Machine.staysPut(l.Row.State, &line.Wait)) {
			chosen[group]++
			l.OpenLine(line.ID)
		}
	}
}

// WantsDeadlines says that the entity may have to raise one, or has delayed one.
func (l *Load) WantsDeadlines() bool { return l.Row.Timed && (l.woken || l.Row.Parks()) }

// Doubt is an event about which the store may remember more than its source says.
type Doubt struct {
	Seq         sequence.Number
	Fingerprint int64
	// Early says that it may belong to an earlier numbering.
	Early bool
}

// ArrivalsInDoubt returns the events to ask about once their source is read. Most have none.
func (l *Load) ArrivalsInDoubt(src *Source) (doubts []Doubt) {
	for _, ev := range l.queue {
		if ev.Source == src.Name && l.inDoubt(src, ev) {
			doubts = l.doubt(doubts, &ev.Identity, &ev.Body, ev.mayPrecede(src.ResetAt))
		}
	}
	return doubts
}

// ParkedInDoubt returns a line's source, and the events to ask about once its page and the body that is wanted are read.
func (l *Load) ParkedInDoubt(line *Line) (_ *Source, doubts []Doubt) {
	n := &line.source.Numbering
	for i := range line.Page {
		if w := &line.Page[i]; w.mayBeKnown(n) {
			doubts = l.doubt(doubts, &w.Identity, w.Body, w.mayBeEarlyCopy(n))
		}
	}
	return line.source, doubts
}

// doubt adds an event, under each of its names.
func (l *Load) doubt(doubts []Doubt, id *Identity, body *Body, early bool) []Doubt {
	for _, alias := range l.aliases(id, body) {
		doubts = append(doubts, Doubt{id.Seq, alias, early})
	}
	return append(doubts, Doubt{id.Seq, id.Fingerprint, early})
}

// MayBeTorn says that the snapshot is of no use if the row has changed since it was
// read. An event that was parked meanwhile would have its repeat dropped, and
// without dense numbers nothing would keep the next one's handler from starting.
// Nor may a handler see the data, or a source, of another version than the state.
func (l *Load) MayBeTorn() bool {
	return l.LargeData || slices.ContainsFunc(l.Sources, func(s *Source) bool {
		return s.Version > l.Row.Version || !l.Machine.dense() && s.hasNote(FromLine, FromSeen)
	})
}

func (l *Load) inDoubt(src *Source, ev *Event) bool {
	n := &src.loaded
	if ev.Seq == sequence.None && l.Row.Seen == 0 || ev.Seq > n.High && !ev.mayPrecede(n.ResetAt) {
		return false
	}
	for s := range n.Steps.All() {
		if s.is(ev.Seq, ev.Fingerprint) {
			return false
		}
	}
	return true
}

func (s *Step) is(seq sequence.Number, fingerprint int64) bool {
	return s.Fingerprint == fingerprint && s.Seq != sequence.None && (s.Seq == seq || seq == sequence.None)
}
