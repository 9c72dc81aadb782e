package main

import (
	"context"

	"github.com/inorder/inorder/admin"
)

type exportCmd struct {
	Table string    `arg:"" enum:"entities,history,parked,rejected,violations,repairs" help:"entities, history, parked, rejected (with malformed records), violations or repairs."`
	Same  sameStore `embed:""`
}

func (c *exportCmd) Run(ctx context.Context, a *app) error {
	m, err := c.Same.openMachine(ctx, a)
	if err != nil {
		return err
	}
	return m.Export(ctx, admin.Table(c.Table), &printableJSON{w: a.stdout})
}
