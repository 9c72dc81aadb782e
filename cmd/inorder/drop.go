package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
)

type dropCmd struct {
	Name   string `arg:"" optional:"" help:"The machine's name."`
	Anyway bool   `help:"Drop a machine that the config file still declares."`
	Note   string `placeholder:"TEXT" help:"Why, for the record."`
	DryRun bool   `help:"Show what would be removed, and change nothing."`
	JSON   bool   `help:"Print JSON."`
}

func (*dropCmd) Help() string {
	return "Take the machine out of the service first. Running consumers stop feeding it, and one that starts with it is refused. " +
		"The service's own tables stay. If it is interrupted, run it again."
}

func (c *dropCmd) Run(ctx context.Context, a *app) error {
	name := cmp.Or(c.Name, a.Machine)
	if name == "" || a.Machine != "" && a.Machine != name {
		return usagef("name one machine, as in `inorder drop old-totals`")
	}
	a.Machine = "" // it need not be in the file
	file, err := a.load(config.StoreSection)
	if errors.Is(err, errNoConfig) && a.Store != "" {
		file, err = &config.File{Store: a.Store}, nil
	}
	if err != nil {
		return err
	}
	if _, undeclared := file.Machine(name); undeclared == nil && !c.Anyway && !c.DryRun {
		return fmt.Errorf("%s still declares machine %q, and a consumer that starts with it would be refused. Take it out first, or add --anyway", a.Config, name)
	}
	s, err := a.openStore(ctx, file, refuse)
	if err != nil {
		return err
	}
	var percent atomic.Int64
	stop := a.stderr.progress(func() string { return fmt.Sprintf("dropping: %d%% of the entities", percent.Load()) })
	d, err := admin.Drop(ctx, s, name, admin.DropOptions{Reason: c.Note, DryRun: c.DryRun,
		Report: func(removed, total int64) { percent.Store(min(100, 100*removed/max(1, total))) }})
	switch stop(); {
	case err != nil:
		return err
	case c.JSON:
		return a.printJSON(d)
	case d.Again:
		a.printf("Machine %q was dropped already.", name)
	case d.DryRun:
		a.printf("Would drop machine %q: %s.", name, describeStored(d.Stored))
	default:
		a.printf("Dropped machine %q: %s.", name, describeStored(d.Stored))
	}
	return nil
}
