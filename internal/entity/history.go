package entity

import (
	"iter"
	"math"

	"github.com/inorder/inorder/sequence"
)

const (
	// maxRecent is the bytes of steps that a row holds; every write copies them.
	maxRecent = 240
	// fullBlock keeps a block below the size at which Postgres stores it out of line.
	fullBlock = 1000
)

// Block is a run of steps that has left its entity's row. In the order of ResetAt,
// High and Version, an entity's blocks are in the order of their steps.
type Block struct {
	ResetAt Micros
	// Low is the lowest number that it uses up. High is the highest that it, or
	// an earlier block of its numbering, does.
	Low, High sequence.Number
	// Version is that of its last step.
	Version int64
	// Oldest is the earliest time of a step that is not pruned, or 0.
	Oldest Micros
	Steps  Steps
}

// newBlock makes a block of steps, before which high was the highest number used.
func newBlock(steps Steps, resetAt Micros, high sequence.Number) Block {
	b := Block{ResetAt: resetAt, Low: math.MaxInt64, High: high, Steps: steps}
	for s := range steps.All() {
		if b.Version = s.Version; s.usesNumber() {
			b.Low, b.High = min(b.Low, s.Seq), max(b.High, s.Seq)
		}
		if s.Outcome != Pruned && (b.Oldest == 0 || s.At < b.Oldest) {
			b.Oldest = max(s.At, 1)
		}
	}
	return b
}

func (s *Step) usesNumber() bool { return s.Seq != sequence.None && !s.LeftFree }

// record adds steps to the row's, and moves them into blocks once they are many.
func (c *Change) record(steps []Step) {
	var room [2 * maxRecent]byte
	b, last := append(room[:0], c.Row.Steps...), c.Row.Steps.readAll().latest
	for i := range steps {
		if b = last.append(b, &steps[i]); len(b) >= fullBlock {
			c.Row.Steps = Steps(b)
			c.archive()
			b, last = b[:0], latest{}
		}
	}
	if c.Row.Steps = Steps(b); len(b) > maxRecent {
		c.archive()
	}
}

// archive moves the row's steps into a block.
func (c *Change) archive() {
	row := &c.Row
	if row.Steps == "" {
		return
	}
	block := newBlock(row.Steps, row.ResetAt, row.Archived)
	if row.arrivesInOrder() {
		for s := range row.Steps.All() {
			c.rememberStep(&s)
		}
	}
	c.Blocks, row.Archived, row.Steps = append(c.Blocks, block), block.High, ""
}

// MayHaveBlocks says that the row's steps do not reach back to its first version.
func (r *Row) MayHaveBlocks() bool {
	for s := range r.Steps.All() {
		return s.Version > 1
	}
	return r.Version > 0
}

// arrivesInOrder says that the entity's events have no numbers to be found by. Once
// out of its row's steps, they are known by their fingerprints alone.
func (r *Row) arrivesInOrder() bool { return r.Place != 0 }

// Sighting is a fingerprint to add to one of an entity's buckets.
//
// Buckets come in generations, so that they stay small and are never split. The
// first generation has one; each later one has eight times as many, and takes the
// fingerprints until there are firstGeneration for each of its buckets. Finding a
// fingerprint takes a look at one bucket of each generation.
type Sighting struct{ Bucket, Fingerprint int64 }

const firstGeneration = 128

// Buckets yields those that may hold a fingerprint, if seen are kept.
func Buckets(seen, fingerprint int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for n := int64(1); seen > 0 && yield(n+fingerprint&(n-1)) && seen > n*firstGeneration; {
			n *= 8
		}
	}
}

func (c *Change) remember(fingerprint int64) {
	c.Row.Seen++
	s := Sighting{Fingerprint: fingerprint}
	for s.Bucket = range Buckets(c.Row.Seen, fingerprint) {
	}
	c.Sightings = append(c.Sightings, s)
}

func (c *Change) rememberStep(s *Step) {
	if c.Row.arrivesInOrder() && s.Seq != sequence.None {
		c.remember(s.Fingerprint)
	}
}
