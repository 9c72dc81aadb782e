package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/statemachine"
)

type checkCmd struct {
	Live bool `help:"Check the file's own store too, as --store does another."`
}

func (*checkCmd) Help() string {
	return "By itself it needs no server. Against a store, " +
		"it fails if any entity is in a state that its machine no longer declares, or if the store would refuse a consumer with this file."
}

func (c *checkCmd) Run(ctx context.Context, a *app) error {
	var sections []config.Section
	if c.Live {
		sections = append(sections, config.StoreSection)
	}
	file, err := a.load(sections...)
	if err != nil {
		return err
	}
	a.printf("%s is valid.", printable(a.Config))
	for _, declared := range a.machines(file) {
		m, err := declared.Compile()
		if err != nil {
			return err
		}
		a.printf("machine %s: %s", printable(m.Name()), printable(summarize(declared.WithDefaults(), m)))
		for _, warning := range append(deadEnds(m), idleDeadlines(m)...) {
			a.printf("  warning: %s", printable(warning))
		}
	}
	if !c.Live && a.Store == "" {
		return nil
	}
	return checkStore(ctx, a, file)
}

// summarize says how a machine was understood, with the defaults that follow
// from other settings.
func summarize(declared config.Machine, m *statemachine.Machine) string {
	parts := []string{words.Count(len(m.States()), "state"), words.Count(len(m.Events()), "event type")}
	if m.AllowsAll() {
		parts = []string{"no transitions, so every event type is legal"}
	}
	parts = append(parts, "mode "+string(declared.Sequence.Mode))
	if n := len(declared.Final); n > 0 {
		parts = append(parts, words.Count(n, "final state"))
	}
	if n := len(declared.Retired); n > 0 {
		parts = append(parts, words.Count(n, "retired state"))
	}
	if n := len(declared.Renamed.States) + len(declared.Renamed.Events); n > 0 {
		parts = append(parts, words.Count(n, "old name"))
	}
	deadlines := 0
	for _, state := range m.States() {
		deadlines += len(m.Deadlines(state))
	}
	if deadlines > 0 {
		parts = append(parts, words.Count(deadlines, "deadline"))
	}
	if places := declared.Fields.Source; len(places) > 0 {
		parts = append(parts, "source "+strings.Join(places, " or "))
	}
	if declared.OnIllegal != config.Reject && !m.AllowsAll() {
		parts = append(parts, "on_illegal "+string(declared.OnIllegal))
	}
	return strings.Join(parts, ", ")
}

func checkStore(ctx context.Context, a *app, file *config.File) error {
	s, err := a.openStore(ctx, file, refuse)
	if err != nil {
		return err
	}
	machines, err := a.machinesIn(s, file)
	if err != nil {
		return err
	}
	errs := []error{checkStates(ctx, a, machines)}
	for _, m := range machines {
		errs = append(errs, checkBinding(ctx, store.DriverOf(s), m))
	}
	if file.Kafka.Group == "" {
		a.printf("The group was not compared: the file has no kafka.group, or a variable under kafka is not set.")
	}
	return errors.Join(errs...)
}

func checkStates(ctx context.Context, a *app, machines []storedMachine) error {
	var total int64
	for _, m := range machines {
		stranded, err := m.StrandedStates(ctx)
		if err != nil {
			return err
		}
		for _, state := range slices.Sorted(maps.Keys(stranded)) {
			a.printf("machine %s: state %q is gone, and has %s", printable(m.Name), state, words.Count(stranded[state], "entity"))
			total += stranded[state]
		}
	}
	if total > 0 {
		return fmt.Errorf("%s would be held at the next event; list each state that is gone in retired, with its transitions, "+
			"or give its new name in renamed.states", words.Count(total, "entity"))
	}
	a.printf("Every entity in the store is in a declared state.")
	return nil
}
