package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/feed"
)

// outagePatience is how long a replay waits for a store or registry that has
// begun to fail.
const outagePatience = 10 * time.Second

type replayCmd struct {
	Input   input    `embed:""`
	More    []string `arg:"" optional:"" help:"More files, replayed one after another."`
	JSON    bool     `help:"Print JSON."`
	Compare string   `placeholder:"FILE" help:"Replay under this config too, and show what it does differently."`

	inputs []*input
}

func (*replayCmd) Help() string {
	return "No timers run. The store is a throwaway unless --store is given, and never the file's own. " +
		"With several machines, --machine chooses one, or --envelope routes each record by its topic."
}

// ending is how a replay ends: what became of its records, and what the store
// then holds.
type ending struct {
	tally
	Parked   int64            `json:"parked"`
	Entities int64            `json:"entities"`
	States   map[string]int64 `json:"states"`
	// Machines has each machine's share, if there are several.
	Machines map[string]ending `json:"machines,omitempty"`
}

// replay is one config's run over the input.
type replay struct {
	file     *config.File
	machines []config.Machine
	store    consumer.Store
	registry consumer.Registry
	endings  map[string]ending
}

func (c *replayCmd) Run(ctx context.Context, a *app) error {
	for _, path := range append([]string{c.Input.Events}, c.More...) {
		c.inputs = append(c.inputs, &input{Events: path, Envelope: c.Input.Envelope})
	}
	if c.Compare != "" {
		return c.compare(ctx, a)
	}
	r, err := c.plan(a, a.Config)
	if err != nil {
		return err
	}
	if err := c.run(ctx, a, r); err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(r.ending())
	}
	for i, m := range r.machines {
		a.printHeading(i, m.Name)
		r.endings[m.Name].print(a.table())
	}
	return nil
}

func (c *replayCmd) plan(a *app, path string) (*replay, error) {
	file, err := a.loadFrom(path, config.RegistrySection)
	if err != nil {
		return nil, err
	}
	r := &replay{file: file, machines: a.machines(file), endings: map[string]ending{}}
	if r.registry, err = openRegistry(file); err != nil {
		return nil, err
	}
	if len(r.machines) > 1 && !c.Input.Envelope {
		_, err = a.machine(file)
	}
	return r, err
}

func (c *replayCmd) run(ctx context.Context, a *app, r *replay) (err error) {
	if len(r.machines) > 1 {
		if err := c.keep(ctx, a); err != nil {
			return err
		}
	}
	if a.Store != "" {
		r.store, err = a.openStore(ctx, r.file, create)
	} else {
		r.store, err = a.throwawayStore(ctx)
	}
	if err != nil {
		return err
	}
	for _, m := range r.machines {
		for _, in := range c.inputs {
			end, err := c.feed(ctx, a, r, m, in)
			if err != nil {
				return err
			}
			end.add(r.endings[m.Name].tally)
			r.endings[m.Name] = end
		}
	}
	return nil
}

// keep makes every input rereadable.
func (c *replayCmd) keep(ctx context.Context, a *app) error {
	for _, in := range c.inputs {
		if err := in.keep(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

// feed replays one machine's share of an input.
func (c *replayCmd) feed(ctx context.Context, a *app, r *replay, m config.Machine, in *input) (ending, error) {
	fields, err := decode.New(m)
	if err != nil {
		return ending{}, err
	}
	place, err := in.placer(ctx, a, r.store, m, fields.ReadsTopic())
	if err != nil {
		return ending{}, err
	}
	var counts consumer.Counts
	err = in.read(ctx, a, "replaying", func(p *pass) (err error) {
		if fields.ReadsTopic() {
			p.NeedTopics(m.Topics)
		}
		counts, err = r.consumeAll(ctx, a, m, func() (stream.Record, error) {
			record, err := c.nextFor(p, r, m)
			if err == nil {
				err = place(p, &record)
			}
			return record, err
		})
		return err
	})
	if err != nil {
		return ending{}, err
	}
	adm, err := admin.New(r.store, m)
	if err != nil {
		return ending{}, err
	}
	held, err := adm.Status(ctx)
	return ending{tally: tallyOf(counts), Parked: held.Parked, Entities: held.Entities, States: sum(held.States)}, err
}

// nextFor passes over the records of other machines' topics.
func (c *replayCmd) nextFor(p *pass, r *replay, m config.Machine) (stream.Record, error) {
	for {
		record, err := p.next()
		if err != nil || !c.Input.Envelope {
			return record, err
		}
		reads := func(m config.Machine) bool { return slices.Contains(m.Topics, record.Partition.Topic) }
		switch ok := slices.ContainsFunc(r.file.Machines, reads); {
		case !ok && len(r.machines) > 1:
			return record, p.at(fmt.Errorf("topic %q feeds no machine; choose one with --machine", record.Partition.Topic))
		case !ok || reads(m):
			return record, nil
		}
	}
}

// consumeAll runs the pipeline until next ends.
func (r *replay) consumeAll(ctx context.Context, a *app, m config.Machine, next func() (stream.Record, error)) (consumer.Counts, error) {
	m.Topics = []string{replayTopic}
	var readErr error
	source := &feed.Source{Topic: replayTopic, Next: func() (record stream.Record, err error) {
		record, readErr = next()
		return record, readErr
	}}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{m}, Source: source, Store: r.store, Logger: a.log, NoTimers: true,
		Registry: watchRegistry(r.registry, outagePatience, giveUp),
	})
	if err != nil {
		return consumer.Counts{}, err
	}
	go func() { giveUp(awaitOutage(ctx, c)) }()
	err = c.Run(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if readErr != nil && errors.Is(err, readErr) {
		err = readErr
	}
	return c.Stats().Machines[m.Name], err
}

// awaitOutage returns the error of a store that keeps failing, which a consumer
// would wait out for ever, or nil when ctx ends.
func awaitOutage(ctx context.Context, c *consumer.Consumer) error {
	for worked := time.Now(); delay.For(ctx, time.Second); {
		if err := c.Stats().StoreErr; err == nil {
			worked = time.Now()
		} else if time.Since(worked) > outagePatience {
			return fmt.Errorf("the store keeps failing: %w", err)
		}
	}
	return nil
}

func (r *replay) ending() ending {
	var all ending
	for _, e := range r.endings {
		all.add(e.tally)
		all.Parked, all.Entities, all.States = all.Parked+e.Parked, all.Entities+e.Entities, sum(all.States, e.States)
	}
	if len(r.endings) > 1 {
		all.Machines = r.endings
	}
	return all
}

func (e ending) figures() []figure {
	return append(e.outcomes(), figure{"parked", e.Parked}, figure{"entities", e.Entities})
}

func (e ending) print(t table) {
	for _, f := range e.figures() {
		t.row(f.name, f.n)
	}
	t.counts("states", e.States)
	t.counts("violations", e.Violations)
	t.end()
}
