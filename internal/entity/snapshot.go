package entity

import (
	"slices"

	"github.com/inorder/inorder/sequence"
)

// Snapshot is as much of a stored entity as a decision needs. Its parts are read
// one after another: the check that every Change passes makes up for that. It must
// not be copied.
type Snapshot struct {
	Machine *Machine
	Key     string
	Row     Row
	// Source and Line are those that it is about: the entity's own, until Focus.
	*Source
	*Line
	// Sources and Lines are all that are at hand, the entity's own first.
	Sources []*Source
	Lines   []*Line
	// Deadlines are read only if they can matter.
	Deadlines []Deadline
	// Data is nil if it has none, or if its DataSize bytes were too many to come with the row.
	Data     []byte
	DataSize int64
	// Forgotten says that its key was erased, and is to have no row again.
	Forgotten bool

	own struct { // backs the above
		sources [2]*Source
		lines   [2]*Line
		source  Source
		line    Line
	}
}

// SetRow starts a snapshot.
func (s *Snapshot) SetRow(row *Row) {
	own := &s.own
	s.Row, s.Source, s.Line = *row, &own.source, &own.line
	s.Row.State = s.Machine.Table.CurrentState(row.State)
	s.Numbering, s.loaded, s.Version, s.source = row.Numbering, row.Numbering, row.Version, s.Source
	s.Sources, s.Lines = append(own.sources[:0], s.Source), append(own.lines[:0], s.Line)
}

func (s *Snapshot) findSource(name string) *Source {
	for _, src := range s.Sources {
		if src.Name == name {
			return src
		}
	}
	return nil
}

func (s *Snapshot) findLine(id LineID) *Line {
	for _, l := range s.Lines {
		if l.ID == id {
			return l
		}
	}
	return nil
}

// OpenSource returns a source, which may be new to the entity, or Unread.
func (s *Snapshot) OpenSource(name string) *Source {
	src := s.findSource(name)
	if src != nil {
		return src
	}
	src = &Source{Name: name, Numbering: NewNumbering(), loaded: NewNumbering()}
	if packed, full := s.Row.Sources.find(name); packed != "" {
		src.Read(packed)
	} else {
		src.Unread = full
	}
	s.Sources = append(s.Sources, src)
	return src
}

// FoundSource notes one that is stored apart from the row, and not at hand yet.
func (s *Snapshot) FoundSource(name string, p Packed) {
	src := &Source{Name: name}
	src.Read(p)
	s.Sources = append(s.Sources, src)
}

// OpenLine returns a line, which is empty until the store says otherwise.
func (s *Snapshot) OpenLine(id LineID) *Line {
	l := s.findLine(id)
	if l == nil {
		l = &Line{ID: id}
		s.Lines = append(s.Lines, l)
	}
	if l.source == nil {
		l.source, l.Unread = s.OpenSource(id.Source), false
	}
	return l
}

// FoundWait notes a line that has parked events.
func (s *Snapshot) FoundWait(id LineID, w *Wait, parked, lastRank int64) {
	l := s.findLine(id)
	if l == nil {
		l = &Line{ID: id, Unread: true}
		s.Lines = append(s.Lines, l)
	}
	l.Wait, l.Parked, l.LastRank = *w, parked, lastRank
}

// Focus makes the snapshot one about a line and its source.
func (s *Snapshot) Focus(id LineID) {
	s.Line = s.OpenLine(id)
	s.Source = s.source
}

// Note is one thing that is remembered under a number.
type Note struct {
	Origin      Origin
	Seq         sequence.Number
	Fingerprint int64
	// ResetAt is that of the numbering that it belongs to.
	ResetAt Micros
}

// Origin is where a Note comes from.
type Origin int64

// The origins.
const (
	FromLine     Origin = iota + 1 // an event that waits under its number
	FromRejected                   // a rejected event
	FromSkips                      // a number that was given up on
	FromSeen                       // a bucket
)

func (s *Source) hasNote(origins ...Origin) bool {
	return slices.ContainsFunc(s.Notes, func(n Note) bool { return slices.Contains(origins, n.Origin) })
}

// AtGap reports whether numbers are missing before the line's first parked event.
func (s *Snapshot) AtGap() bool {
	if len(s.Page) == 0 || !s.Machine.dense() || s.Row.Unseen {
		return false
	}
	head, rules := &s.Page[0], s.Machine.Rules
	return !head.refused() && head.Seq > rules.Expected(rules.Join(s.Row.positionOf(&s.Numbering), head.Seq))
}

// Missing returns the numbers that a line at a gap waits for.
func (s *Snapshot) Missing() Span {
	return Span{s.Machine.Rules.Expected(s.Position), s.Page[0].Seq - 1}
}

// Deferred reports whether the line's first parked event waits for a state.
func (s *Snapshot) Deferred() bool {
	return len(s.Page) > 0 && s.Wait.Kind.Defers() && s.Machine.defers(s.Row.State, s.Page[0].Type)
}

// Awaited returns the states that would allow an event that is Deferred.
func (s *Snapshot) Awaited() []string { return s.Machine.Table.Awaited(s.Row.State, s.Page[0].Type) }
