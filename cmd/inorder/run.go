package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/metrics"
)

const (
	idleCheckEvery = 50 * time.Millisecond
	// minIdle lets a consumer look for due timers and repairs, and report on them.
	minIdle = 500 * time.Millisecond
)

type runCmd struct {
	UntilIdle    *duration `placeholder:"2s" help:"Exit once caught up and idle for this long."`
	ShowPayloads bool      `help:"Show events' payloads in the console, which has no login."`
}

func (*runCmd) Help() string {
	return "It runs until SIGINT or SIGTERM, finishes what is under way, and prints what it did. " +
		"If the file has `http`, it serves /metrics, /healthz and the console there."
}

func (c *runCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection, config.KafkaSection, config.HTTPSection, config.RegistrySection)
	if err != nil {
		return err
	}
	cfg, err := consumerConfig(ctx, a, file)
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	cfg.Registry = watchRegistry(cfg.Registry, 0, giveUp)
	var collected *metrics.Metrics
	registry := prometheus.NewRegistry()
	if file.HTTP != "" {
		if collected, err = metrics.New(registry); err != nil {
			return err
		}
		cfg.Observer = collected
	}
	running, err := consumer.New(cfg)
	if err != nil {
		return err
	}
	if file.HTTP != "" {
		if err := collected.Watch(running, cfg.Store, cfg.Machines); err != nil {
			return err
		}
		if err := c.serve(a, file, cfg, running, registry); err != nil {
			return err
		}
	}
	if err := c.consume(ctx, a, running); deniedByRegistry(ctx) {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	stats := running.Stats()
	for i, m := range cfg.Machines {
		a.printHeading(i, m.Name)
		t := a.table()
		done := tallyOf(stats.Machines[m.Name])
		done.printOutcomes(t)
		t.counts("violations", done.Violations)
		t.end()
	}
	return nil
}

func consumerConfig(ctx context.Context, a *app, file *config.File) (cfg consumer.Config, err error) {
	cfg = consumer.Config{Machines: a.machines(file), Logger: a.log}
	if cfg.Source, err = openSource(a, file, cfg.Machines); err != nil {
		return cfg, err
	}
	if cfg.Registry, err = openRegistry(file); err != nil {
		return cfg, err
	}
	cfg.Store, err = a.openStore(ctx, file, create)
	return cfg, err
}

func openSource(a *app, file *config.File, machines []config.Machine) (stream.Source, error) {
	if len(file.Kafka.Brokers) == 0 && !slices.ContainsFunc(machines, func(m config.Machine) bool { return len(m.Topics) > 0 }) {
		return noKafka{file.Kafka.Group}, nil
	}
	if err := a.needBrokers(file); err != nil {
		return nil, err
	}
	if file.Kafka.Group == "" {
		return nil, fmt.Errorf("%s has no kafka.group", a.Config)
	}
	return kafkaio.NewSource(file.Kafka)
}

// noKafka is the source of machines that have no topics, and run for their deadlines alone.
type noKafka struct{ group string }

func (s noKafka) Group() string { return s.group }

func (noKafka) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	return map[stream.Partition]stream.Offset{}, nil
}

func (noKafka) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	assignment, err := sink.Assign(ctx, nil)
	if err == nil {
		<-ctx.Done()
		assignment.Close(ctx)
	}
	return err
}

func (c *runCmd) consume(ctx context.Context, a *app, running *consumer.Consumer) error {
	defer a.stderr.progress(func() string { return describeFlow(running.Stats()) })()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var g errgroup.Group
	g.Go(func() error {
		defer stop()
		return running.Run(ctx)
	})
	if c.UntilIdle != nil {
		awaitIdle(ctx, running, max(time.Duration(*c.UntilIdle), minIdle))
		stop()
	}
	return g.Wait()
}

// awaitIdle returns when the consumer has been caught up, with nothing to do,
// for as long as idle, or when ctx ends.
func awaitIdle(ctx context.Context, c *consumer.Consumer, idle time.Duration) {
	for behind := time.Now(); delay.For(ctx, idleCheckEvery); {
		if flow := c.Stats().Flow; !flow.CaughtUp || flow.StoreErr != nil {
			behind = time.Now()
		} else if min(time.Since(behind), time.Since(flow.Progress)) >= idle {
			return
		}
	}
}

func describeFlow(s consumer.Stats) string {
	var done tally
	for _, counts := range s.Machines {
		done.add(tallyOf(counts))
	}
	var lag int64
	for _, n := range s.Lag {
		lag += n
	}
	state := words.Count(lag, "record") + " behind"
	if s.CaughtUp {
		state = "caught up"
	} else if s.Lag == nil {
		state = "joining the group"
	}
	return fmt.Sprintf("consuming: %s, %s", words.Count(done.total(), "event"), state)
}
