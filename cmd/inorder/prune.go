package main

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
)

type pruneCmd struct {
	OlderThan duration `required:"" placeholder:"30d" help:"The age of what goes, such as 12h or 30d."`
	Rejected  bool     `help:"Also remove rejected events of that age, which can then not be retried."`
	Malformed bool     `help:"Also remove malformed records of that age."`
	Note      string   `placeholder:"TEXT" help:"Why, for the record."`
	DryRun    bool     `help:"Count, and change nothing."`
	JSON      bool     `help:"Print JSON: one object for each machine."`
}

func (*pruneCmd) Help() string {
	return "It covers all machines, or the one that --machine names. Entities, parked events and skipped ranges stay. It is safe beside running consumers."
}

func (c *pruneCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection)
	if err != nil {
		return err
	}
	machines, err := a.openMachines(ctx, file, refuse)
	for i := 0; i < len(machines) && err == nil; i++ {
		err = c.prune(ctx, a, machines[i])
	}
	return err
}

func (c *pruneCmd) prune(ctx context.Context, a *app, m storedMachine) error {
	started := time.Now()
	stop := a.stderr.progress(func() string { return "pruning " + m.Name + ": " + age(started).String() })
	n, err := m.Prune(ctx, admin.PruneOptions{OlderThan: time.Duration(c.OlderThan), Reason: c.Note, DryRun: c.DryRun, Rejected: c.Rejected, Malformed: c.Malformed})
	if stop(); err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(n)
	}
	verb, whose := "Removed", ""
	if c.DryRun {
		verb = "Would remove"
	}
	if m.oneOfSeveral {
		whose = fmt.Sprintf(" of machine %q", m.Name)
	}
	a.printf("%s %s%s from before %s.", verb, n.Rows(), whose, moment(n.Before))
	return nil
}
