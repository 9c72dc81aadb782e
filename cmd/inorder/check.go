package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/words"
)

type checkCmd struct {
	Live bool `help:"Check the file's own store too, as --store does another."`
}

func (*checkCmd) Help() string {
	return "By itself it needs no server. Against a store, it fails if any entity is in a state that its machine no longer declares."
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
		a.printf("machine %s: %s, %s, mode %s", printable(m.Name()), words.Count(len(m.States()), "state"),
			words.Count(len(m.Events()), "event type"), declared.WithDefaults().Sequence.Mode)
	}
	if !c.Live && a.Store == "" {
		return nil
	}
	return checkStore(ctx, a, file)
}

func checkStore(ctx context.Context, a *app, file *config.File) error {
	machines, err := a.openMachines(ctx, file, refuse)
	if err != nil {
		return err
	}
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
		return fmt.Errorf("%s would be held at the next event; declare the states that are gone", words.Count(total, "entity"))
	}
	a.printf("Every entity in the store is in a declared state.")
	return nil
}
