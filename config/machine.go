package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// WithDefaults returns m with every zero setting replaced by its default, so
// that Sequence.First is not nil. The result is valid if m is.
func (m Machine) WithDefaults() Machine {
	if len(m.Fields.Source) > 0 {
		// Nothing orders one source's events against another's.
		m.OnIllegal = cmp.Or(m.OnIllegal, Defer)
	}
	m.OnIllegal = cmp.Or(m.OnIllegal, Reject)
	m.Format = cmp.Or(m.Format, FormatPlain)

	s := &m.Sequence
	s.Mode = cmp.Or(s.Mode, sequence.Dense)
	s.First = cmp.Or(s.First, new(sequence.Number(1)))
	s.GapTimeout = cmp.Or(s.GapTimeout, 5*time.Minute)
	s.OnGapTimeout = cmp.Or(s.OnGapTimeout, Wait)

	f := &m.Fields
	f.Key = placesOr(f.Key, "record.key")
	f.Type = placesOr(f.Type, "header.type", "body.type")
	f.Payload = placesOr(f.Payload, "body")
	if s.Mode != sequence.Arrival {
		f.Seq = placesOr(f.Seq, "header.seq", "body.seq")
	}
	return m
}

func placesOr(places []string, defaults ...string) []string {
	if len(places) > 0 {
		return places
	}
	return defaults
}

// Compile builds m's state machine. It looks only at the name, the states, the
// transitions, the ignore list and the renames; [Validate] checks everything.
func (m Machine) Compile() (*statemachine.Machine, error) {
	return statemachine.New(statemachine.Definition{
		Name:        m.Name,
		Initial:     m.Initial,
		Transitions: m.Transitions,
		Ignore:      m.Ignore,
		Final:       m.Final,
		Retired:     m.Retired,
		Renamed:     m.Renamed,
	})
}

// Machine returns the machine of that name or, for an empty name, the file's
// only machine.
func (f *File) Machine(name string) (Machine, error) {
	var names []string
	for _, m := range f.Machines {
		if m.Name == name || name == "" && len(f.Machines) == 1 {
			return m, nil
		}
		names = append(names, m.Name)
	}
	switch {
	case len(names) == 0:
		return Machine{}, errors.New("no machine is declared")
	case name == "":
		return Machine{}, fmt.Errorf("there are several machines: name one of %q", names)
	}
	return Machine{}, fmt.Errorf("no machine is named %q: there are %q", name, names)
}
