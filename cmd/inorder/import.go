package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/eventfile"
	"github.com/inorder/inorder/internal/statefile"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

type importCmd struct {
	File string `arg:"" help:"JSON Lines or CSV with key, state and, if known, seq, source and data: a file, a .gz, or - for stdin."`
	JSON bool   `help:"Print JSON."`
}

func (*importCmd) Help() string {
	return "seq is the last number that the state reflects; without it, an entity goes on from the next number seen. " +
		"With sources, an entity has a row for each. " +
		"A bad row changes nothing. No entity moves backwards, so an import is safe to repeat, also beside running consumers."
}

func (c *importCmd) Run(ctx context.Context, a *app) error {
	text, err := eventfile.OpenText(c.File, a.stdinFor(ctx, c.File))
	if err != nil {
		return err
	}
	defer text.Close()
	m, err := a.openMachine(ctx, create)
	if err != nil {
		return err
	}
	var rows, unnumbered atomic.Int64
	var writing atomic.Bool
	stop := a.stderr.progress(func() string {
		if writing.Load() {
			return "importing: writing " + words.Count(rows.Load(), "row")
		}
		return "importing: checked " + words.Count(rows.Load(), "row") + percent(text.Progress())
	})
	n, err := m.Import(ctx, func(yield func(admin.ImportRow, error) bool) {
		for row, err := range statefile.Rows(text, m.Machine) {
			if rows.Add(1); row.Seq == nil {
				unnumbered.Add(1)
			}
			if !yield(row, err) {
				return
			}
		}
		writing.Store(true)
	})
	stop()
	if bad, ok := errors.AsType[*admin.RowError](err); ok {
		return fmt.Errorf("%s:%d: %w; nothing was imported", text.Name(), bad.Line, bad.Err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", text.Name(), err)
	}
	if unnumbered.Load() > 0 && m.Sequence.Mode != sequence.Arrival {
		effect := "such an entity goes on from the next number seen"
		if len(m.Fields.Source) > 0 {
			effect = "such a source starts at its first number, or at the next one seen if no row of its entity has a seq"
		}
		a.notef("%s no seq: %s.", words.CountAs(unnumbered.Load(), "row has", "rows have"), effect)
	}
	if c.JSON {
		return a.printJSON(n)
	}
	a.printf("Created %s, updated %s, and left %s that had come as far.",
		words.Count(n.Created, "entity"), humanize.Comma(n.Updated), humanize.Comma(n.Unchanged))
	return nil
}
