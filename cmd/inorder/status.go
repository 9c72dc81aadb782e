package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
)

// listedStuck is how many waiting entities status names.
const listedStuck = 10

type statusCmd struct {
	JSON      bool `help:"Print JSON: one object for each machine."`
	StoreOnly bool `help:"Ask neither Kafka for the lag nor the consumer for its health."`
}

func (c *statusCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection)
	if err != nil {
		return err
	}
	machines, err := a.openMachines(ctx, file, refuse)
	if err != nil {
		return err
	}
	flows, troubles := make([]flow, len(machines)), make([][]string, len(machines))
	if !c.StoreOnly {
		var asking sync.WaitGroup
		for i, m := range machines {
			asking.Go(func() { troubles[i] = flows[i].read(ctx, file, m) })
		}
		asking.Wait()
	}
	for i, m := range machines {
		s := status{flow: flows[i]}
		if s.Status, err = m.Status(ctx); err != nil {
			return err
		}
		for j, text := range s.Attention {
			s.Attention[j] = a.withFlags(m, text)
		}
		s.Attention = slices.Insert(s.Attention, 0, troubles[i]...)
		if s.Stuck, err = m.Stuck(ctx, "", listedStuck); err != nil {
			return err
		}
		if !c.JSON {
			a.printHeading(i, m.Name)
			s.print(a, a.command(m, "inorder explain KEY"))
		} else if err := a.printJSON(s); err != nil {
			return err
		}
	}
	return nil
}

type status struct {
	admin.Status
	flow
	Stuck []admin.Stuck `json:"stuck,omitempty"`
}

func (s *status) print(a *app, explain string) {
	t := a.table()
	t.row("entities", s.Entities)
	t.row("parked", s.Parked)
	t.row("rejected", s.Rejected)
	t.row("malformed", s.Malformed)
	t.row("pending repairs", s.PendingRepairs)
	if due := s.Deadlines; due.Count() > 0 {
		t.row("due deadlines", fmt.Sprintf("%s lagging, %s delayed", humanize.Comma(due.Lagging), humanize.Comma(due.Delayed)))
	}
	if len(s.Truncations) > 0 {
		t.row("log truncations", int64(len(s.Truncations)))
	}
	if s.Rebuild != nil {
		t.row("rebuild", s.Rebuild.String())
	}
	if s.Health != "" {
		t.row("health", s.Health)
	}
	if s.Lag != nil {
		t.row("lag", s.Lag.Records)
	}
	t.counts("states", s.States)
	t.counts("violations", s.Violations)
	t.counts("entities that wait", sum(s.Waits))
	t.end()
	if len(s.Stuck) > 0 {
		a.printf("\nwaiting the longest (see `%s`)", printable(explain))
		t.row("  KEY", "STATE", "FOR", "PARKED", "REASON", "CAUSE")
		for _, e := range s.Stuck {
			t.row("  "+showKey(e.Keyed), e.State, age(e.Wait.Since), e.Wait.Parked, e.Wait.Kind, ofSource(e.Wait.Sourced, firstLine(e.Wait.Cause)))
		}
		t.end()
	}
	if len(s.Attention) == 0 && s.Lag == nil {
		a.printf("\nNothing needs attention in the store.")
		return
	} else if len(s.Attention) == 0 {
		a.printf("\nNothing needs attention.")
		return
	}
	a.printf("\nneeds attention")
	for _, line := range s.Attention {
		a.printf("  - %s", printable(line))
	}
}

// firstLine leaves a panic's stack to explain.
func firstLine(cause string) string {
	line, _, _ := strings.Cut(cause, "\n")
	return line
}

func age(since time.Time) time.Duration { return max(0, time.Since(since)).Round(time.Second) }
