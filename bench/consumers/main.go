// Command consumers compares inorder with other ways to apply ordered events
// from Kafka to Postgres or MySQL, on servers that it starts. From the directory bench:
//
//	go run ./consumers
//
// It prints Markdown tables. README.md describes the method, and -h the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options are the flags.
type options struct {
	workloads, contenders    string
	rounds, partitions       int
	workers, pool            int
	scale                    float64
	calibrate, serve, list   bool
	fines                    string
	kafka, postgres, redis   string
	mysql                    string
	profile, jsonOut, svgOut string
	warmUp, timeout          time.Duration
}

func parseFlags() options {
	var o options
	flag.StringVar(&o.workloads, "workloads", "", "`names` to run, with commas (default all but the long ones; see -list)")
	flag.StringVar(&o.contenders, "contenders", "", "`names` to run on each workload that they can (default each workload's own)")
	flag.BoolVar(&o.list, "list", false, "list the workloads and their contenders")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each contender on each workload")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the number of events, and of stored entities")
	flag.IntVar(&o.partitions, "partitions", 24, "partitions of each topic: a multiple of 6")
	flag.IntVar(&o.workers, "workers", 0, "the peers' workers in each process (default per workload)")
	flag.IntVar(&o.pool, "pool", 0, "everyone's connections in each process (default per workload)")
	flag.BoolVar(&o.calibrate, "calibrate", false, "first search for the hand-written peer's best workers and pool")
	flag.StringVar(&o.fines, "fines", "", "`directory` with the fines log's events.jsonl.gz and inorder.yaml")
	flag.BoolVar(&o.serve, "serve", false, "only start the servers, print the flags that reuse them, and wait")
	flag.StringVar(&o.kafka, "kafka", "", "`host:port` of a running Kafka; topics stay there for the next time")
	flag.StringVar(&o.postgres, "postgres", "", "`URL` of a running Postgres, where each run gets a new database")
	flag.StringVar(&o.mysql, "mysql", "", "`URL` of a running MySQL or MariaDB, likewise")
	flag.StringVar(&o.redis, "redis", "", "`host:port` of a running Redis")
	flag.StringVar(&o.profile, "profile", "", "`directory` for inorder's CPU and allocation profiles, by workload")
	flag.StringVar(&o.jsonOut, "json", "", "`file` for every run's figures")
	flag.StringVar(&o.svgOut, "svg", "", "`file` for a bar chart")
	flag.DurationVar(&o.warmUp, "warm-up", 4*time.Second, "how long a JVM works before it is timed; from 20s on, with its optimizing compiler")
	flag.DurationVar(&o.timeout, "timeout", 10*time.Minute, "limit on one run")
	flag.Parse()
	return o
}

func (o options) validate() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.rounds < 1 || !(o.scale > 0) || o.timeout <= 0:
		return errors.New("-rounds, -scale and -timeout must be positive")
	case o.workers < 0 || o.pool < 0:
		return errors.New("-workers and -pool must not be negative")
	case o.partitions < 1 || o.partitions%6 != 0:
		return errors.New("-partitions must be a multiple of 6, so that two or three processes get equal shares")
	}
	for _, name := range names(o.contenders) {
		if !slices.Contains(contenders, name) {
			return fmt.Errorf("no contender %q; there are %s", name, strings.Join(contenders, ", "))
		}
	}
	return nil
}

func names(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func main() {
	var err error
	if os.Getenv(childVariable) != "" {
		err = runChild()
	} else {
		err = run(parseFlags())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "consumers:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if err := o.validate(); err != nil {
		return err
	}
	if o.list {
		for _, w := range workloads {
			fmt.Printf("%-12s %s (%s)\n", w.name, w.title, strings.Join(w.field(""), ", "))
		}
		return nil
	}
	chosen, err := choose(o)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{options: o}
	defer b.close()
	if err := b.startServers(ctx, chosen); err != nil {
		return err
	}
	if o.serve {
		fmt.Printf("-kafka %s -postgres %s -redis %s -mysql=%s\n", b.kafka, b.postgres, b.redis, b.mysql)
		<-ctx.Done()
		return nil
	}
	// A failed run costs its own workload only, and the exit status.
	r := report{Setup: b.setup}
	var failures []error
	for _, w := range chosen {
		c, err := b.compare(ctx, w)
		if err == nil {
			r.Comparisons = append(r.Comparisons, c)
			continue
		}
		failures = append(failures, fmt.Errorf("%s: %w", w.name, err))
		if progress("%s failed: %v", w.name, err); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(append(failures, r.write(o))...)
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
