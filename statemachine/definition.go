package statemachine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxName is the most bytes in the name of a machine, a state or an event.
const MaxName = 256

const (
	// wildcard stands for states in Transition.From, and for events in Definition.Ignore.
	wildcard = "*"
	// projectionState is the one state of a machine that declares none.
	projectionState = "active"
)

// Definition declares a machine. Its states and events are the ones that its
// transitions name, and the states that are retired. With neither Initial nor Transitions it is a projection:
// its one state, "active", allows every event that is not ignored.
type Definition struct {
	Name string
	// Initial is the state of an entity that has had no event.
	Initial     string
	Transitions []Transition
	// Ignore lists events that are allowed in every state and change nothing.
	// "*" is every event that no transition names.
	Ignore []string
	// Final lists states that have no way out.
	Final []string
	// Retired lists states that nothing leads to any more, and that entities may still be in.
	Retired []string
	// Renamed has the names that are read as others.
	Renamed Renamed
}

// Transition lets Event move an entity from any state in From to To.
type Transition struct {
	Event string `yaml:"event"`
	// From may be "*" alone, which is every state that is not final and has no
	// transition of its own for Event.
	From []string `yaml:"from"`
	To   string   `yaml:"to"`
	// Or lists the other targets that a handler may choose. A config file, and
	// the path of an [Error], have To and Or as one list, "to".
	Or []string `yaml:"or,omitempty" json:",omitempty"`
	// After, if it is not zero, makes the transition a deadline: the consumer
	// raises Event once an entity has been in the state that long. It is at
	// least a millisecond.
	After time.Duration `yaml:"after,omitempty" json:",omitempty"`
}

func (t Transition) targets() []string { return slices.Concat([]string{t.To}, t.Or) }

func (t Transition) fromAny() bool { return t.From[0] == wildcard }

func (d Definition) isProjection() bool { return d.Initial == "" && len(d.Transitions) == 0 }

// The kinds of fault in a [Definition], for use with errors.Is.
var (
	ErrMissing     = errors.New("missing")
	ErrBadName     = errors.New("bad name")
	ErrAmbiguous   = errors.New("ambiguous transition")
	ErrUnreachable = errors.New("unreachable state")
	ErrIgnored     = errors.New("event both ignored and declared")
	ErrRepeated    = errors.New("repeated state")
	ErrFinal       = errors.New("bad final state")
	ErrDeadline    = errors.New("bad deadline")
	ErrRetired     = errors.New("bad retired state")
	ErrRenamed     = errors.New("bad rename")
	ErrWildcard    = errors.New(`misplaced "*"`)
)

// Error is a fault in a [Definition].
type Error struct {
	// Path leads to the part at fault, as in "transitions[2].from[0]".
	Path string
	// Err wraps one of this package's Err values.
	Err error
}

func (e *Error) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// CheckName says why name cannot name a machine, a state or an event. A name
// is 1 to [MaxName] bytes of UTF-8 with no NUL, which every store can hold.
func CheckName(name string) error {
	switch {
	case name == "":
		return ErrMissing
	case len(name) > MaxName:
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrBadName, len(name), MaxName)
	case !utf8.ValidString(name):
		return fmt.Errorf("%w: %q is not UTF-8", ErrBadName, name)
	case strings.IndexByte(name, 0) >= 0:
		return fmt.Errorf("%w: %q holds a NUL", ErrBadName, name)
	}
	return nil
}
