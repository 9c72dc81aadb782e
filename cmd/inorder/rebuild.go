package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/words"
)

type rebuildCmd struct {
	Note   string `placeholder:"TEXT" help:"Why, for the record."`
	DryRun bool   `xor:"wait" help:"Show what would be done, and change nothing."`
	NoWait bool   `xor:"wait" help:"Only request it. Status shows its progress."`
	Cancel bool   `xor:"wait,json" help:"Withdraw a rebuild that has not begun to remove entities."`
	JSON   bool   `xor:"json" help:"Print JSON."`
}

func (*rebuildCmd) Help() string {
	return "The running consumers do it, so deploy the corrected handlers first. It goes on if this command or any consumer stops, " +
		"and is refused where it could not be complete."
}

func (c *rebuildCmd) Run(ctx context.Context, a *app) error {
	m, err := a.openMachine(ctx, refuse, config.KafkaSection)
	if err != nil {
		return err
	}
	if c.Cancel {
		if err = m.CancelRebuild(ctx); err == nil {
			a.printf("The rebuild is cancelled, and has changed nothing.")
		}
		return err
	}
	source, err := kafkaio.NewSource(m.kafka)
	if err != nil {
		return err
	}
	var result struct {
		admin.RebuildPlan
		Done bool `json:"done"`
	}
	if result.RebuildPlan, err = m.Rebuild(ctx, admin.RebuildOptions{Source: source, Reason: c.Note, DryRun: c.DryRun}); err != nil {
		return err
	}
	if !c.JSON {
		printPlan(a, result.RebuildPlan)
	}
	if !c.DryRun && !c.NoWait {
		started := time.Now()
		err = awaitRebuild(ctx, a, m, result.RebuildPlan)
		if result.Done = err == nil; result.Done && !c.JSON {
			a.printf("Done in %v. The machine carries on live.", age(started))
		}
	}
	if c.JSON {
		return errors.Join(err, a.printJSON(result))
	}
	return err
}

func printPlan(a *app, p admin.RebuildPlan) {
	if p.UnderWay {
		a.printf("A rebuild of machine %q is under way already.", p.Machine)
		return
	}
	verb := "will"
	if p.DryRun {
		verb = "would"
	}
	a.printf("The consumers %s remove %s of machine %q, and read %s again.", verb, words.Count(p.Entities, "entity"), p.Machine, words.Count(p.Records, "record"))
	if p.Hook {
		a.printf("Their OnRebuild hook %s clear the service's tables first.", verb)
	} else {
		a.printf("They have no OnRebuild hook, so the handlers %s find the service's tables as they are.", verb)
	}
	if p.SkippedGaps > 0 {
		a.printf("Entities %s wait again at %s.", verb, words.Count(p.SkippedGaps, "skipped gap"))
	}
}

func awaitRebuild(ctx context.Context, a *app, m storedMachine, plan admin.RebuildPlan) error {
	var latest atomic.Pointer[admin.RebuildProgress]
	latest.Store(&admin.RebuildProgress{Stage: "requested"})
	stop := a.stderr.progress(func() string {
		if p := latest.Load(); p.Stage != "requested" || p.Trouble != "" {
			return p.String()
		}
		return "waiting for a running consumer"
	})
	err := m.AwaitRebuild(ctx, plan, func(p admin.RebuildProgress) { latest.Store(&p) })
	if stop(); ctx.Err() != nil {
		return errors.New("interrupted, but the rebuild goes on: `inorder status` shows how far it is")
	}
	return err
}
