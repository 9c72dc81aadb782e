package entity

import (
	"encoding/binary"
	"iter"

	"github.com/inorder/inorder/sequence"
)

// Numbering is how far the events of one source have come.
type Numbering struct {
	sequence.Position
	// Steps are its latest. Earlier ones are in blocks, up to the number Archived.
	Steps    Steps
	Archived sequence.Number

	// ResetAt is when it last started afresh.
	ResetAt Micros
	// OldFloor is a floor only for records that were written before FloorAt, as that
	// of an earlier numbering is.
	OldFloor sequence.Number
	// FloorAt is a time after all the events that a floor stands for.
	FloorAt Micros

	// Wide is the position of its last event that was applied, if that is no number.
	// Last then counts events.
	Wide string
	// Without numbers: Place and Offset are where its latest record was.
	Place, Offset int64
}

// NewNumbering returns that of a source which has sent nothing.
func NewNumbering() Numbering {
	return Numbering{Position: sequence.Start(), Archived: sequence.None, OldFloor: sequence.None}
}

// Source is what is known of one producer's events for an entity. The one with no name
// has those of a machine without sources, and the steps of transitions and deadlines.
type Source struct {
	Name string
	Numbering
	// Version is the entity's when the source's events were last moved on or repaired.
	Version int64
	// loaded is its numbering before any decision.
	loaded Numbering
	// Unread says that the store may have it apart from the entity's row. Read completes it.
	Unread bool

	// Blocks are those that bear on the decision.
	Blocks []Block
	// Notes are what else is remembered about the events in doubt.
	Notes []Note
	// Past is read only for repairs and imports.
	Past *Past

	// stored is what the store has now.
	stored Packed
}

// Packed is a named source as it is stored. It is a storage format:
//
//	a varint   its Version
//	a varint   Last
//	a byte     a bit for each of High, Floor, Archived, OldFloor, FloorAt, ResetAt, Place
//	           and Offset, from the lowest, that is not as in a new numbering (High: not Last)
//	varints    those
//	a varint   with Place, the length of Wide, and then that
//	the rest   its steps
type Packed string

// Sources is an entity's first named sources, which its row holds, so that most events
// write nothing else. Each is its name and then its Packed, both after their lengths
// as unsigned varints. Later sources are stored apart.
type Sources string

const maxInRow = 4

// NamedSource is one that is stored apart from its entity's row.
type NamedSource struct {
	Name    string
	Version int64
	Packed  Packed
}

func (n *Numbering) rare() [8]*int64 {
	return [...]*int64{(*int64)(&n.High), (*int64)(&n.Floor), (*int64)(&n.Archived), (*int64)(&n.OldFloor), &n.FloorAt, &n.ResetAt, &n.Place, &n.Offset}
}

func usualAt(last sequence.Number) Numbering {
	n := NewNumbering()
	n.Last, n.High = last, last
	return n
}

func (s *Source) pack(b []byte) []byte {
	b = binary.AppendVarint(binary.AppendVarint(b, s.Version), int64(s.Last))
	bits, usual := len(b), usualAt(s.Last)
	b = append(b, 0)
	usually := usual.rare()
	for i, field := range s.rare() {
		if *field != *usually[i] {
			b[bits] |= 1 << i
			b = binary.AppendVarint(b, *field)
		}
	}
	if s.Place != 0 {
		b = append(binary.AppendVarint(b, int64(len(s.Wide))), s.Wide...)
	}
	return append(b, s.Steps...)
}

// Unpack returns a stored source's numbering and version, or ErrDamaged.
func (p Packed) Unpack() (n Numbering, version int64, err error) {
	next := func() int64 {
		v, size := binary.Varint([]byte(p[:min(len(p), binary.MaxVarintLen64)]))
		if size <= 0 {
			size, err = 0, ErrDamaged
		}
		p = p[size:]
		return v
	}
	version = next()
	if n = usualAt(sequence.Number(next())); p == "" {
		return n, 0, ErrDamaged
	}
	bits := p[0]
	p = p[1:]
	for i, field := range n.rare() {
		if bits&(1<<i) != 0 {
			*field = next()
		}
	}
	if n.Place != 0 {
		size := next()
		if size < 0 || size > int64(len(p)) {
			return n, 0, ErrDamaged
		}
		n.Wide, p = string(p[:size]), p[size:]
	}
	n.Steps = Steps(p)
	return n, version, err
}

// Check returns ErrDamaged unless all of it can be read.
func (p Packed) Check() error {
	n, _, err := p.Unpack()
	if err != nil {
		return err
	}
	return n.Steps.Check()
}

// Read completes a source from what is stored, which has been checked.
func (s *Source) Read(p Packed) {
	s.Numbering, s.Version, _ = p.Unpack()
	s.loaded, s.stored = s.Numbering, p
}

// cut takes a field off the front. After damage it is empty, and nothing is left.
func (s *Sources) cut() string {
	n, size := binary.Uvarint([]byte((*s)[:min(len(*s), binary.MaxVarintLen64)]))
	if size <= 0 || n > uint64(len(*s)-size) {
		*s = ""
		return ""
	}
	field := (*s)[size : size+int(n)]
	*s = (*s)[size+int(n):]
	return string(field)
}

// All yields the sources by name, in the order in which the entity met them.
func (s Sources) All() iter.Seq2[string, Packed] {
	return func(yield func(string, Packed) bool) {
		for rest := s; rest != "" && yield(rest.cut(), Packed(rest.cut())); {
		}
	}
}

// Check returns ErrDamaged unless all of them can be read.
func (s Sources) Check() error {
	for _, p := range s.All() {
		if err := p.Check(); err != nil {
			return err
		}
	}
	return nil
}

// find returns a source, or "", and whether there is no room for another.
func (s Sources) find(name string) (found Packed, full bool) {
	n := 0
	for other, p := range s.All() {
		if n++; other == name {
			found = p
		}
	}
	return found, n >= maxInRow
}

// Full says that the entity may have more sources than these.
func (s Sources) Full() bool {
	_, full := s.find("")
	return full
}

func (s Sources) with(name string, p Packed) Sources {
	var room [maxInRow * maxRecent]byte
	b, added := room[:0], false
	add := func(name string, p Packed) {
		b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
		b = append(binary.AppendUvarint(b, uint64(len(p))), p...)
	}
	for other, old := range s.All() {
		if other == name {
			old, added = p, true
		}
		add(other, old)
	}
	if !added {
		add(name, p)
	}
	return Sources(b)
}

// keep makes a source, as it has been decided, part of the change.
func (c *Change) keep(s *Source) {
	if s.Name == "" {
		c.Row.Numbering = s.Numbering
		return
	}
	var room [2 * maxRecent]byte
	packed := s.pack(room[:0])
	if string(packed) == string(s.stored) || s.stored == "" && s.Version == 0 && s.Numbering == s.loaded {
		return
	}
	s.stored = Packed(packed)
	if found, full := c.Row.Sources.find(s.Name); found == "" && full {
		c.Sources = append(c.Sources, NamedSource{s.Name, s.Version, s.stored})
	} else {
		c.Row.Sources = c.Row.Sources.with(s.Name, s.stored)
	}
}
