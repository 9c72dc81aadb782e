package entity

import (
	"iter"
	"math"
	"slices"

	"github.com/inorder/inorder/sequence"
)

const (
	// maxRecent is the bytes of steps that a source holds; every write copies them.
	maxRecent = 240
	// fullBlock keeps a block below the size at which Postgres stores it out of line.
	fullBlock = 1000
)

// Block is a run of steps that has left its source. In the order of ResetAt,
// High and Version, a source's blocks are in the order of their steps.
type Block struct {
	Source  string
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
func newBlock(source string, steps Steps, resetAt Micros, high sequence.Number) Block {
	b := Block{Source: source, ResetAt: resetAt, Low: math.MaxInt64, High: high, Steps: steps}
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

// record adds to a source's steps those that are its, and moves them into blocks once they are many.
func (c *Change) record(src *Source, steps []Step) {
	first := slices.IndexFunc(steps, func(s Step) bool { return s.Source == src.Name })
	if first < 0 {
		return
	}
	var room [2 * maxRecent]byte
	b, last := append(room[:0], src.Steps...), src.Steps.readAll().latest
	for i := first; i < len(steps); i++ {
		if steps[i].Source != src.Name {
			continue
		}
		if b = last.append(b, &steps[i]); len(b) >= fullBlock {
			src.Steps = Steps(b)
			c.archive(src)
			b, last = b[:0], latest{}
		}
	}
	if src.Steps = Steps(b); len(b) > maxRecent {
		c.archive(src)
	}
}

// archive moves a source's steps into a block.
func (c *Change) archive(src *Source) {
	if src.Steps == "" {
		return
	}
	block := newBlock(src.Name, src.Steps, src.ResetAt, src.Archived)
	if src.arrivesInOrder() {
		for s := range src.Steps.All() {
			c.rememberStep(src, &s)
		}
	}
	c.Blocks, src.Archived, src.Steps = append(c.Blocks, block), block.High, ""
}

// MayHaveBlocks says that the source's steps do not reach back to the entity's first version.
func (s *Source) MayHaveBlocks() bool {
	for step := range s.Steps.All() {
		return step.Version > 1
	}
	return s.Version > 0
}

// arrivesInOrder says that its events have no numbers to be found by. Once out of
// its steps, they are known by their fingerprints alone.
func (n *Numbering) arrivesInOrder() bool { return n.Place != 0 }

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

func (c *Change) rememberStep(src *Source, s *Step) {
	if src.arrivesInOrder() && s.Seq != sequence.None {
		c.remember(s.Fingerprint)
	}
}
