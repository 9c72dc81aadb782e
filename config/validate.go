package config

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/topicname"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Validate checks machines declared in Go as [Load] checks those in a file,
// and returns the first fault as an [*Error]. Topics are optional.
func Validate(machines []Machine) error {
	if fault := checkMachines(machines); fault != nil {
		return fault
	}
	return nil
}

func (f *File) check() *Error {
	return cmp.Or(checkStore(f.Store), f.Kafka.check(), checkHTTP(f.HTTP), f.Registry.checkIfSet(), checkMachines(f.Machines))
}

func checkStore(store string) *Error {
	scheme, rest, _ := strings.Cut(store, ":")
	server := (scheme == "postgres" || scheme == "postgresql" || scheme == "mysql") && strings.HasPrefix(rest, "//")
	if store == "" || server || scheme == "sqlite" && rest != "" {
		return nil
	}
	return faultf("store", "want a postgres:// or mysql:// URL, or sqlite:PATH")
}

func checkHTTP(addr string) *Error {
	if addr != "" && !isAddress(addr) {
		return faultf("http", "want HOST:PORT, such as 127.0.0.1:9464")
	}
	return nil
}

func isAddress(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil && !strings.ContainsAny(host, "/@, ")
}

func checkMachines(machines []Machine) *Error {
	if len(machines) == 0 {
		return faultf("machines", "missing: declare at least one")
	}
	named := map[string]bool{}
	for i, m := range machines {
		path := index("machines", i)
		if fault := m.WithDefaults().check(); fault != nil {
			fault.Path = join(path, fault.Path)
			return fault
		}
		if named[m.Name] {
			return faultf(join(path, "name"), "another machine is already named %q", m.Name)
		}
		named[m.Name] = true
	}
	return nil
}

// check expects m to have its defaults.
func (m Machine) check() *Error {
	_, err := m.Compile()
	if fault, ok := errors.AsType[*statemachine.Error](err); ok {
		return &Error{Path: fault.Path, Err: fault.Err}
	}
	return cmp.Or(
		oneOf("on_illegal", m.OnIllegal, Reject, Hold, Defer),
		oneOf("format", m.Format, FormatPlain, FormatRegistry),
		m.Sequence.check(),
		m.checkMode(),
		m.checkFields(),
		m.checkRetain(),
		m.checkTopics(),
	)
}

func (m Machine) checkTopics() *Error {
	listed := map[string]bool{}
	for i, topic := range m.Topics {
		if err := topicname.Check(topic); err != nil {
			return faultf(index("topics", i), "%v", err)
		}
		if listed[topic] {
			return faultf(index("topics", i), "topic %q is listed twice", topic)
		}
		listed[topic] = true
	}
	return nil
}

func (m Machine) checkRetain() *Error {
	switch {
	case m.Retain < 0:
		return faultf("retain", "%s is negative", m.Retain)
	case m.Retain > 0 && len(m.Final) == 0:
		return faultf("retain", "it removes entities that are in a final state, and final lists none")
	}
	return nil
}

func (s Sequence) check() *Error {
	switch {
	case *s.First < 0:
		return faultf("sequence.first", "%d is negative", *s.First)
	case s.GapTimeout < 0:
		return faultf("sequence.gap_timeout", "%s is negative", s.GapTimeout)
	}
	return cmp.Or(
		oneOf("sequence.mode", s.Mode, sequence.Dense, sequence.Increasing, sequence.Arrival),
		oneOf("sequence.on_gap_timeout", s.OnGapTimeout, Wait, Skip),
	)
}

// checkMode refuses a setting that the mode would disregard, unless it only
// spells out the default.
func (m Machine) checkMode() *Error {
	s, defaults := m.Sequence, Machine{}.WithDefaults()
	const nothingWaits = "applies to mode dense or to on_illegal defer, and here they are %s and %s"
	switch {
	case s.Mode == sequence.Dense:
		return nil
	case *s.First != *defaults.Sequence.First:
		return faultf("sequence.first", "applies to mode dense only, and the mode is %s", s.Mode)
	case m.OnIllegal != Defer && s.GapTimeout != defaults.Sequence.GapTimeout:
		return faultf("sequence.gap_timeout", nothingWaits, s.Mode, m.OnIllegal)
	case m.OnIllegal != Defer && s.OnGapTimeout != defaults.Sequence.OnGapTimeout:
		return faultf("sequence.on_gap_timeout", nothingWaits, s.Mode, m.OnIllegal)
	case s.Mode == sequence.Arrival && len(m.Fields.Seq) > 0 && !slices.Equal(m.Fields.Seq, defaults.Fields.Seq):
		return faultf("fields.seq", "mode arrival reads no number: remove this, or choose mode dense or increasing")
	}
	return nil
}

func oneOf[T ~string](path string, value T, choices ...T) *Error {
	if slices.Contains(choices, value) {
		return nil
	}
	return faultf(path, "%q is not one of %q", value, choices)
}
