package main

import (
	"context"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

type pruneCmd struct {
	OlderThan duration `required:"" placeholder:"30d" help:"The age of what goes, such as 12h or 30d."`
	Note      string   `placeholder:"TEXT" help:"Why, for the record."`
	DryRun    bool     `help:"Count, and change nothing."`
	JSON      bool     `help:"Print JSON."`
}

func (*pruneCmd) Help() string {
	return "Entities, parked events, kept rejections and skipped ranges stay. It is safe beside running consumers."
}

func (c *pruneCmd) Run(ctx context.Context, a *app) error {
	m, err := a.openMachine(ctx, refuse)
	if err != nil {
		return err
	}
	started := time.Now()
	stop := a.stderr.progress(func() string { return "pruning: " + age(started).String() })
	n, err := m.Prune(ctx, admin.PruneOptions{OlderThan: time.Duration(c.OlderThan), Reason: c.Note, DryRun: c.DryRun})
	if stop(); err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(n)
	}
	verb := "Removed"
	if c.DryRun {
		verb = "Would remove"
	}
	a.printf("%s %s and %s from before %s.", verb, words.Count(n.History, "history row"),
		words.Count(n.Violations, "violation"), moment(n.Before))
	return nil
}
