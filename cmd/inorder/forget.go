package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/words"
)

type forgetCmd struct {
	Entity      entityKey `embed:""`
	AllMachines bool      `help:"Forget it in every machine of the file."`
	Anyway      bool      `help:"Forget a key that the store has nothing under, as after retain has removed it."`
	Note        string    `placeholder:"TEXT" help:"Why, for the record. The key is taken out of it."`
	DryRun      bool      `help:"Show what would be removed, and change nothing."`
	Timeout     duration  `default:"1m" help:"The longest to wait for a consumer, if the service has an OnForget hook."`
	JSON        bool      `help:"Print JSON: one object for each machine."`
}

func (*forgetCmd) Help() string {
	return "It cannot be undone: the key's later events are counted as forgotten, and not stored."
}

func (c *forgetCmd) Run(ctx context.Context, a *app) error {
	key, err := c.Entity.key()
	if err != nil {
		return err
	} else if key == "" {
		return usagef("give the key, as in `inorder forget customer-9`")
	}
	file, err := a.load(config.StoreSection)
	switch {
	case err != nil:
		return err
	case c.AllMachines && a.Machine != "":
		return usagef("give --machine or --all-machines, not both")
	case !c.AllMachines && a.Machine == "" && len(file.Machines) > 1:
		return usagef("there are several machines, in which one key may mean different things: give --machine NAME or --all-machines")
	}
	machines, err := a.openMachines(ctx, file, refuse)
	if err != nil {
		return err
	}
	if err := c.checkKnown(ctx, machines, key); err != nil {
		return err
	}
	// All are asked at once, so that each has its request whatever becomes of the others'.
	results, errs := make([]admin.Forgotten, len(machines)), make([]error, len(machines))
	limited, cancel := context.WithTimeout(ctx, time.Duration(c.Timeout))
	defer cancel()
	stop := a.stderr.progress(func() string { return "waiting for a running consumer" })
	var asking sync.WaitGroup
	for i, m := range machines {
		asking.Go(func() {
			var err error
			if results[i], err = m.Forget(limited, key, admin.ForgetOptions{Reason: c.Note, DryRun: c.DryRun, Anyway: true}); err != nil {
				results[i], errs[i] = admin.Forgotten{}, fmt.Errorf("machine %q: %w", m.Name, err)
			}
		})
	}
	asking.Wait()
	stop()
	return errors.Join(c.print(a, slices.DeleteFunc(results, func(f admin.Forgotten) bool { return f.Machine == "" })), errors.Join(errs...))
}

// checkKnown is content if any machine has the key. The others may only be behind.
func (c *forgetCmd) checkKnown(ctx context.Context, machines []storedMachine, key string) error {
	var unknown []error
	for _, m := range machines {
		_, err := m.Forget(ctx, key, admin.ForgetOptions{DryRun: true, Anyway: c.Anyway})
		if !errors.Is(err, admin.ErrNotFound) {
			return err
		}
		unknown = append(unknown, err)
	}
	return fmt.Errorf("%w\nIf the key is right, and was removed or is yet to come, add --anyway", errors.Join(unknown...))
}

func (c *forgetCmd) print(a *app, results []admin.Forgotten) error {
	var places []string
	for _, f := range results {
		f.OtherMachines = slices.DeleteFunc(f.OtherMachines, func(name string) bool {
			return slices.ContainsFunc(results, func(other admin.Forgotten) bool { return other.Machine == name })
		})
		if c.JSON {
			if err := a.printJSON(f); err != nil {
				return err
			}
			continue
		}
		printForgotten(a, f)
		for _, name := range f.OtherMachines {
			f.OutOfReach = append(f.OutOfReach, fmt.Sprintf("Machine %q has this key too.", name))
		}
		places = append(places, slices.DeleteFunc(f.OutOfReach, func(place string) bool { return slices.Contains(places, place) })...)
	}
	if len(places) > 0 {
		a.printf("\nout of reach")
	}
	for _, place := range places {
		a.printf("  - %s", printable(place))
	}
	return nil
}

func printForgotten(a *app, f admin.Forgotten) {
	verb, hook := "Forgot", ""
	if f.DryRun {
		verb = "Would forget"
	}
	if f.Again {
		verb += ", again,"
	}
	if f.Hook {
		hook = ", with the OnForget hook"
	}
	a.printf("%s the key in machine %q%s: %s.", verb, f.Machine, hook, describeStored(f.Stored))
}

func describeStored(s admin.Stored) string {
	parts := slices.DeleteFunc([]string{words.Count(s.Entities, "entity"), words.Count(s.Parked, "parked event"), words.Count(s.Rejected, "rejected event"),
		words.Count(s.Malformed, "malformed record"), words.Count(s.Violations, "violation"), words.Count(s.Repairs, "repair")},
		func(part string) bool { return strings.HasPrefix(part, "0 ") })
	if len(parts) == 0 {
		return "nothing was stored"
	}
	return strings.Join(parts, ", ")
}
