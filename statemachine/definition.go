package statemachine

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxName is the most bytes in the name of a machine, a state or an event.
const MaxName = 256

// Definition declares a machine. Its states and events are the ones that its
// transitions name.
type Definition struct {
	Name string
	// Initial is the state of an entity that has had no event.
	Initial     string
	Transitions []Transition
	// Ignore lists events that are allowed in every state and change nothing.
	Ignore []string
}

// Transition lets Event move an entity from any state in From to To.
type Transition struct {
	Event string   `yaml:"event"`
	From  []string `yaml:"from"`
	To    string   `yaml:"to"`
}

// The kinds of fault in a [Definition], for use with errors.Is.
var (
	ErrMissing     = errors.New("missing")
	ErrBadName     = errors.New("bad name")
	ErrAmbiguous   = errors.New("ambiguous transition")
	ErrUnreachable = errors.New("unreachable state")
	ErrIgnored     = errors.New("event both ignored and declared")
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

func (d Definition) validate() error {
	for _, check := range []func() error{d.checkNames, d.checkTargets, d.checkReach, d.checkIgnore} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (d Definition) checkNames() error {
	if err := CheckName(d.Name); err != nil {
		return &Error{"name", err}
	}
	if err := CheckName(d.Initial); err != nil {
		return &Error{"initial", err}
	}
	if len(d.Transitions) == 0 {
		return &Error{"transitions", fmt.Errorf("%w: a machine needs at least one", ErrMissing)}
	}
	for i, t := range d.Transitions {
		if part, err := t.checkNames(); err != nil {
			return &Error{fmt.Sprintf("transitions[%d].%s", i, part), err}
		}
	}
	return nil
}

func (t Transition) checkNames() (part string, err error) {
	if err := CheckName(t.Event); err != nil {
		return "event", err
	}
	if len(t.From) == 0 {
		return "from", ErrMissing
	}
	for i, from := range t.From {
		if err := CheckName(from); err != nil {
			return fmt.Sprintf("from[%d]", i), err
		}
	}
	return "to", CheckName(t.To)
}

func (d Definition) checkTargets() error {
	targets := map[[2]string]string{}
	for i, t := range d.Transitions {
		for j, from := range t.From {
			move := [2]string{t.Event, from}
			if to, ok := targets[move]; ok && to != t.To {
				return fromError(i, j, fmt.Errorf("%w: %q leads from %q to both %q and %q", ErrAmbiguous, t.Event, from, to, t.To))
			}
			targets[move] = t.To
		}
	}
	return nil
}

// checkReach blames a state that no transition enters ahead of the states
// that are cut off behind it, since that is where a misspelling is.
func (d Definition) checkReach() error {
	next := map[string][]string{}
	entered := map[string]bool{d.Initial: true}
	for _, t := range d.Transitions {
		for _, from := range t.From {
			next[from] = append(next[from], t.To)
			entered[t.To] = entered[t.To] || from != t.To
		}
	}
	if len(next[d.Initial]) == 0 {
		return &Error{"initial", fmt.Errorf("%w %q: no transition leaves the initial state %q", ErrUnreachable, d.Transitions[0].From[0], d.Initial)}
	}
	if err := d.checkSourcesIn(entered); err != nil {
		return err
	}
	reached := map[string]bool{d.Initial: true}
	for queue := []string{d.Initial}; len(queue) > 0; queue = queue[1:] {
		for _, to := range next[queue[0]] {
			if !reached[to] {
				reached[to] = true
				queue = append(queue, to)
			}
		}
	}
	return d.checkSourcesIn(reached)
}

func (d Definition) checkSourcesIn(states map[string]bool) error {
	for i, t := range d.Transitions {
		for j, from := range t.From {
			if !states[from] {
				return fromError(i, j, fmt.Errorf("%w %q: nothing leads to it from %q", ErrUnreachable, from, d.Initial))
			}
		}
	}
	return nil
}

func (d Definition) checkIgnore() error {
	declared := map[string]bool{}
	for _, t := range d.Transitions {
		declared[t.Event] = true
	}
	for i, event := range d.Ignore {
		err := CheckName(event)
		if declared[event] {
			err = fmt.Errorf("%w: %q has a transition", ErrIgnored, event)
		}
		if err != nil {
			return &Error{fmt.Sprintf("ignore[%d]", i), err}
		}
	}
	return nil
}

func fromError(transition, from int, err error) error {
	return &Error{fmt.Sprintf("transitions[%d].from[%d]", transition, from), err}
}
