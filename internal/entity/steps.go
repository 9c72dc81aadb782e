package entity

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/inorder/inorder/sequence"
)

// Pruned is the outcome of a step of which only enough is left to know a repeat.
const Pruned = "pruned"

// Step is one entry of an entity's history.
type Step struct {
	// Source is not part of its Steps: they belong to one.
	Source string
	// Seq counts events in arrival mode. It is None for a direct transition or a deadline,
	// which keep no Fingerprint either.
	Seq         sequence.Number
	Fingerprint int64
	// Version is the entity's after it.
	Version int64
	// Outcome is Applied, Ignored, Rejected or Pruned.
	Outcome string
	// LeftFree says that it did not use its number up.
	LeftFree bool
	// ByDeadline says that a deadline raised its event.
	ByDeadline bool

	// A pruned step lacks these.
	At             Micros
	Type, From, To string
}

// Steps is a run of steps in the order of their versions. It is a storage format,
// which a migration also writes in SQL. Each step is:
//
//	a byte       the outcome (0 applied, 1 ignored, 2 rejected, 3 pruned), plus the flags below
//	a number     the version, with flag 4; otherwise it is the last step's plus one
//	a number     the sequence number, with flag 8; otherwise it is the last one plus one
//	eight bytes  the fingerprint, unless flag 32 marks a direct transition
//	and, unless it is pruned:
//	a number     the time
//	a name       the state before, with flag 16; otherwise it is the last step's state after
//	a name       the type; if empty, the last step's
//	a name       the state after; if empty, the state before
//
// Flag 64 is LeftFree, or with flag 32 ByDeadline. Flag 128 is not used. A
// name ends in a zero byte. A number is a zero byte and eight more, big-endian; or
// else an unsigned varint, one more than its zigzag difference from the last step's.
// Before the first step, all is zero or empty.
type Steps string

const (
	outcomeBits = 3
	hasVersion  = 4
	hasSeq      = 8
	hasFrom     = 16
	isDirect    = 32
	leftFree    = 64
	notUsed     = 128
)

var outcomes = [...]string{Applied, Ignored, Rejected, Pruned}

// ErrDamaged reports stored steps that cannot be read.
var ErrDamaged = errors.New("its stored history is damaged")

// All yields the steps, up to any damage.
func (s Steps) All() iter.Seq[Step] {
	return func(yield func(Step) bool) {
		r := stepReader{rest: string(s)}
		for step := (Step{}); r.next(&step) && yield(step); {
		}
	}
}

// Check returns ErrDamaged unless All yields everything.
func (s Steps) Check() error {
	if r := s.readAll(); r.damaged {
		return ErrDamaged
	}
	return nil
}

func (s Steps) readAll() stepReader {
	r := stepReader{rest: string(s)}
	for step := (Step{}); r.next(&step); {
	}
	return r
}

// latest holds the values that the next step is written relative to.
type latest struct {
	version, seq, at int64
	eventType, state string
}

type stepReader struct {
	latest
	rest    string
	damaged bool
}

func (r *stepReader) next(s *Step) bool {
	if r.rest == "" {
		return false
	}
	tag := r.rest[0]
	r.rest, r.damaged = r.rest[1:], tag&notUsed != 0
	r.version = r.following(r.version, tag&hasVersion != 0)
	*s = Step{Seq: sequence.None, Version: r.version, Outcome: outcomes[tag&outcomeBits]}
	if tag&isDirect != 0 {
		s.ByDeadline = tag&leftFree != 0
	} else {
		s.LeftFree = tag&leftFree != 0
		r.seq = r.following(r.seq, tag&hasSeq != 0)
		s.Seq, s.Fingerprint = sequence.Number(r.seq), r.eightBytes()
		r.damaged = r.damaged || r.seq < 0
	}
	if s.Outcome != Pruned {
		if r.at = r.number(r.at); tag&hasFrom != 0 {
			r.state = r.name("")
		}
		s.From, r.eventType = r.state, r.name(r.eventType)
		r.state = r.name(r.state)
		s.At, s.Type, s.To = r.at, r.eventType, r.state
	}
	if r.damaged {
		r.rest = ""
	}
	return !r.damaged
}

func (r *stepReader) following(last int64, written bool) int64 {
	if written {
		return r.number(last)
	}
	return last + 1
}

func (r *stepReader) number(last int64) int64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.damaged = true
		return 0
	}
	if r.rest = r.rest[size:]; n == 0 {
		return r.eightBytes()
	}
	return last + (int64((n-1)>>1) ^ -int64((n-1)&1))
}

func (r *stepReader) eightBytes() int64 {
	if len(r.rest) < 8 {
		r.damaged = true
		return 0
	}
	n := binary.BigEndian.Uint64([]byte(r.rest[:8]))
	r.rest = r.rest[8:]
	return int64(n)
}

func (r *stepReader) name(ifEmpty string) string {
	end := strings.IndexByte(r.rest, 0)
	if end < 0 {
		r.damaged = true
		return ""
	}
	name := r.rest[:end]
	if r.rest = r.rest[end+1:]; name == "" {
		return ifEmpty
	}
	return name
}

// append writes s after the steps that l stands for.
func (l *latest) append(b []byte, s *Step) []byte {
	tag := len(b)
	b = append(b, byte(slices.Index(outcomes[:], s.Outcome)))
	if s.LeftFree || s.ByDeadline {
		b[tag] |= leftFree
	}
	if s.Version != l.version+1 {
		b[tag] |= hasVersion
		b = appendNumber(b, s.Version, l.version)
	}
	if l.version = s.Version; s.Seq == sequence.None {
		b[tag] |= isDirect
	} else {
		if int64(s.Seq) != l.seq+1 {
			b[tag] |= hasSeq
			b = appendNumber(b, int64(s.Seq), l.seq)
		}
		l.seq, b = int64(s.Seq), binary.BigEndian.AppendUint64(b, uint64(s.Fingerprint))
	}
	if s.Outcome == Pruned {
		return b
	}
	if b = appendNumber(b, s.At, l.at); s.From != l.state {
		b[tag] |= hasFrom
		b = appendName(b, s.From, "")
	}
	b = appendName(appendName(b, s.Type, l.eventType), s.To, s.From)
	l.at, l.eventType, l.state = s.At, s.Type, s.To
	return b
}

func appendNumber(b []byte, n, last int64) []byte {
	difference := n - last
	if zigzag := uint64(difference<<1) ^ uint64(difference>>63); zigzag+1 != 0 {
		return binary.AppendUvarint(b, zigzag+1)
	}
	return binary.BigEndian.AppendUint64(append(b, 0), uint64(n))
}

func appendName(b []byte, name, implied string) []byte {
	if name != implied {
		b = append(b, name...)
	}
	return append(b, 0)
}

// Pack writes steps as a run of their own.
func Pack(steps []Step) Steps {
	var l latest
	var b []byte
	for i := range steps {
		b = l.append(b, &steps[i])
	}
	return Steps(b)
}
