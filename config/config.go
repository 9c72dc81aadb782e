// Package config is the inorder.yaml file as plain data. The same values can
// be declared in Go; a zero field takes its default.
//
// [Load] reads a file and [Validate] checks machines declared in Go, by the
// same rules. Passwords are hidden when a value is printed, logged or
// marshalled as JSON.
package config

import (
	"time"

	"github.com/inorder/inorder/internal/decode/place"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// File is a whole configuration.
type File struct {
	// Store is a postgres:// or mysql:// URL, or sqlite:PATH.
	Store string `yaml:"store"`
	Kafka Kafka  `yaml:"kafka"`
	// HTTP is where `inorder run` serves /metrics, /healthz and the console.
	// Empty means nowhere.
	HTTP     string    `yaml:"http"`
	Machines []Machine `yaml:"machines"`
	// Registry is zero if the file has none.
	Registry Registry `yaml:"registry"`
}

// Machine declares one kind of entity: its states, the topics that feed it,
// and how its events are read and ordered. With neither Initial nor Transitions
// it is a projection, in which every event type is legal.
type Machine struct {
	Name        string                    `yaml:"name"`
	Topics      []string                  `yaml:"topics"`
	Initial     string                    `yaml:"initial"`
	Transitions []statemachine.Transition `yaml:"transitions"`
	// Ignore lists event types that consume their number and change nothing.
	// "*" is every type that no transition names.
	Ignore []string `yaml:"ignore"`
	// OnIllegal is Reject, Hold or Defer. The default is Defer if Fields.Source
	// is set, and otherwise Reject.
	OnIllegal OnIllegal `yaml:"on_illegal"`
	Fields    Fields    `yaml:"fields"`
	Sequence  Sequence  `yaml:"sequence"`
	// Format is FormatPlain (default) or FormatRegistry.
	Format Format `yaml:"format"`
	// Final lists states that have no way out.
	Final []string `yaml:"final"`
	// Retain is how long an entity is kept once it is in a final state. Zero
	// means for ever.
	Retain time.Duration `yaml:"retain"`
	// Retired lists states that nothing leads to any more, and that entities may still be in.
	Retired []string `yaml:"retired"`
	// Renamed has old names of states and events, which are read as the new ones.
	Renamed statemachine.Renamed `yaml:"renamed"`
}

// OnIllegal is what happens to an event that its entity's state does not allow.
type OnIllegal string

const (
	// Reject keeps the event aside, consumes its number and carries on.
	Reject OnIllegal = "reject"
	// Hold stops the entity until the machine changes or an operator acts.
	Hold OnIllegal = "hold"
	// Defer keeps the event until a state allows it, and rejects it once no state
	// that can still be reached does. The wait is timed like a gap.
	Defer OnIllegal = "defer"
)

// Fields says where in a record each part of an event is. Each is a list of
// places, of which the first present wins. A place is "record.key",
// "record.topic", "header.NAME", "body" or "body.PATH". After it, "| json" or
// "| json.PATH" reads JSON held in a key, header or string. Last may come
// "| lower", "| seconds", or "| int32be" or "| int64be" for big-endian bytes. In
// Key, ID, Source and Seq, [All] may stand for a place.
type Fields struct {
	// Key defaults to record.key.
	Key []string `yaml:"key"`
	// Seq defaults to header.seq, then body.seq. Arrival mode reads none. In
	// increasing mode, "| text" after a place makes it compare bytewise.
	Seq []string `yaml:"seq"`
	// Type defaults to header.type, then body.type.
	Type []string `yaml:"type"`
	// ID tells a repeat from another event, and an event may lack it. It has
	// no default: a field that names the entity instead would make its later
	// events look like repeats.
	ID []string `yaml:"id"`
	// Payload is what handlers get, and what tells a repeat when there is no
	// ID. It defaults to body, the record's value as it is.
	Payload []string `yaml:"payload"`
	// Source says who numbered the event, where several producers each number
	// their own events for one entity. It has no default. If it is set, every
	// event needs a source of 1 to 256 bytes.
	Source []string `yaml:"source"`
}

// All returns the place that is several places together, as {all: [...]} is in
// YAML. Its value is theirs with slashes between them, as in "north/17"; a slash
// or percent sign in one is written %2F or %25. It is absent if any of them is.
// As a Seq in increasing mode, its parts compare in order.
func All(places ...string) string { return place.All(places...) }

// Sequence says what the producer's numbers mean.
type Sequence struct {
	// Mode defaults to sequence.Dense.
	Mode sequence.Mode `yaml:"mode"`
	// First is an entity's first number in dense mode. Nil means 1.
	First *sequence.Number `yaml:"first"`
	// GapTimeout is how long a gap stays open, or an event deferred, before it
	// counts as a gap_timeout. The default is five minutes.
	GapTimeout time.Duration `yaml:"gap_timeout"`
	// OnGapTimeout is Wait (default) or Skip.
	OnGapTimeout OnGapTimeout `yaml:"on_gap_timeout"`
}

// OnGapTimeout is what happens to a gap that stays open too long.
type OnGapTimeout string

const (
	// Wait keeps waiting for the missing events.
	Wait OnGapTimeout = "wait"
	// Skip gives up on them, once every partition has been read up to where it
	// ended at the deadline. It rejects a deferred event.
	Skip OnGapTimeout = "skip"
)
