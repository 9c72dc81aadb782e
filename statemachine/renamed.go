package statemachine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Renamed maps names that states and events once had to those that they were given.
// Several may lead to one, and a new name may be renamed in its turn.
type Renamed struct {
	States map[string]string `yaml:"states"`
	Events map[string]string `yaml:"events"`
}

// renames is one map of a [Renamed], with its chains followed.
type renames struct {
	current map[string]string   // by old name
	all     map[string][]string // by current name, the oldest first
}

// newRenames takes a function that says whether a name is declared. If open, every name is
// allowed without that.
func newRenames(what string, renamed map[string]string, declared func(string) bool, open bool) (r renames, _ error) {
	if len(renamed) == 0 {
		return r, nil
	}
	r = renames{map[string]string{}, map[string][]string{}}
	olds, age := slices.Sorted(maps.Keys(renamed)), map[string]int{}
	for _, old := range olds {
		name := renamed[old]
		_, chained := renamed[name]
		err := cmp.Or(checkOwnName(old), checkOwnName(name))
		switch {
		case err != nil:
		case declared(old):
			err = fmt.Errorf("%w: %q is still declared, and what is stored under one name cannot have two meanings; "+
				"write the old name first, and use it nowhere else", ErrRenamed, old)
		case !chained && !open && !declared(name):
			err = fmt.Errorf("%w: the machine has no %s %q", ErrRenamed, what, name)
		}
		for age[old] = 1; chained && err == nil; _, chained = renamed[name] {
			if name, age[old] = renamed[name], age[old]+1; age[old] > len(renamed) {
				err = fmt.Errorf("%w: the names that follow %q go round in a circle", ErrRenamed, old)
			}
		}
		if err != nil {
			return r, &Error{fmt.Sprintf("renamed.%ss[%.300q]", what, old), err}
		}
		r.current[old], r.all[name] = name, append(r.all[name], old)
	}
	for name, olds := range r.all {
		slices.SortStableFunc(olds, func(a, b string) int { return cmp.Compare(age[b], age[a]) })
		r.all[name] = slices.Clip(append(olds, name))
	}
	return r, nil
}

func (r *renames) of(name string) string {
	if r.current == nil {
		return name
	}
	return cmp.Or(r.current[name], name)
}

// rename expects m to have its states and events.
func (m *Machine) rename(r Renamed) (err error) {
	if m.oldStates, err = newRenames("state", r.States, func(name string) bool { return m.state[name] != nil }, false); err != nil {
		return err
	}
	m.oldEvents, err = newRenames("event", r.Events, func(name string) bool { _, declared := m.event[name]; return declared }, m.AllowsAll())
	return err
}

// CurrentState returns what a state is called now, which is name unless that was renamed.
// Every method takes old names for the new.
func (m *Machine) CurrentState(name string) string { return m.oldStates.of(name) }

// CurrentEvent is [Machine.CurrentState] for an event.
func (m *Machine) CurrentEvent(name string) string { return m.oldEvents.of(name) }

// StateNames returns all names that a state has had, the oldest first and the current one last.
// The slice is shared: do not change it.
func (m *Machine) StateNames(name string) []string { return m.oldStates.names(name) }

// EventNames is [Machine.StateNames] for an event.
func (m *Machine) EventNames(name string) []string { return m.oldEvents.names(name) }

func (r *renames) names(name string) []string {
	if all := r.all[r.of(name)]; all != nil {
		return all
	}
	return []string{name}
}

// HasOtherNames reports whether an event was renamed, or another was given its name.
func (m *Machine) HasOtherNames(event string) bool {
	return m.oldEvents.all != nil && m.oldEvents.all[m.CurrentEvent(event)] != nil
}
