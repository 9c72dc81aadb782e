// Command fulfilment is an order service that three producers feed, each with its own
// topic and numbers. Payments may be partial or come before their order, a large order is
// reviewed, and one that is cancelled, or unpaid after 15 minutes, releases its stock.
//
// It sends the events of 200 orders, shuffled and with repeats, moves its clock on, checks
// the books and exits:
//
//	go run ./examples/fulfilment
//
// That needs no server. With -brokers and -postgres it uses real ones, whose topics and
// database must be empty.
//
// What a service would write is in inorder.yaml and service.go.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/examples/internal/demo"
)

//go:embed inorder.yaml
var configText []byte

func main() {
	brokers := flag.String("brokers", "", "Kafka's `addresses`, comma-separated, in place of a broker in this process")
	postgres := flag.String("postgres", "", "`URL` of an empty database, in place of a SQLite file")
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelError) // else each gap and early event has a line
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *brokers, *postgres, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "fulfilment:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, brokerList, postgres string, out io.Writer) error {
	brokers, stopKafka, err := demo.Kafka(ctx, brokerList, topics...)
	if err != nil {
		return err
	}
	defer stopKafka()
	s, err := open(ctx, brokers, postgres)
	if err != nil {
		return err
	}
	defer s.db.Close()
	if err := createTables(ctx, s.db); err != nil {
		return err
	}
	c, err := s.newConsumer()
	if err != nil {
		return err
	}

	stories := newStories(200)
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Run(ctx) })
	group.Go(func() error { defer finish(); return s.play(ctx, stories) })
	if err := group.Wait(); err != nil {
		return err
	}
	endings := map[string]int{}
	for _, s := range stories {
		endings[s.ending]++
	}
	counts := c.Stats().Machines["order"]
	fmt.Fprintf(out, "%d events came too soon for their order's state, %d opened a gap and %d were repeats\n",
		counts.Violations["early_event"], counts.Violations["gap"], counts.Events["duplicate"])
	fmt.Fprintf(out, "ok: %d orders are delivered, %d expired and %d cancelled, and every cent and unit is accounted for\n",
		endings["delivered"], endings["expired"], endings["cancelled"])
	return nil
}

// system is what the service stands on.
type system struct {
	cfg    *config.File
	db     *demo.Database
	orders *admin.Admin
	// ahead is how far its clock has been put forward, in nanoseconds.
	ahead atomic.Int64
}

func open(ctx context.Context, brokers []string, postgres string) (s *system, err error) {
	s = &system{}
	if s.cfg, err = config.Parse("inorder.yaml", configText); err != nil {
		return nil, err
	}
	s.cfg.Kafka.Brokers = brokers
	if s.db, err = demo.OpenDatabase(ctx, postgres); err != nil {
		return nil, err
	}
	if s.orders, err = admin.New(s.db.Store, s.cfg.Machines[0]); err != nil {
		s.db.Close()
		return nil, err
	}
	return s, nil
}

func (s *system) newConsumer() (*consumer.Consumer, error) {
	source, err := kafkaio.NewSource(s.cfg.Kafka)
	if err != nil {
		return nil, err
	}
	c, err := consumer.New(consumer.Config{
		Machines: s.cfg.Machines, Source: source, Store: s.db.Store,
		Now: func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) },
	})
	if err == nil {
		register(c)
	}
	return c, err
}

func (s *system) play(ctx context.Context, stories []*story) error {
	if err := publish(ctx, s.cfg.Kafka, shuffle(stories, 1)); err != nil {
		return err
	}
	if err := demo.Await(ctx, func() error { return checkStates(ctx, s.orders, stories, "unpaid") }); err != nil {
		return err
	}
	s.ahead.Add(int64(15 * time.Minute))
	return demo.Await(ctx, func() error { return s.audit(ctx, stories) })
}

func (s *system) audit(ctx context.Context, stories []*story) error {
	if err := checkBooks(ctx, s.db, stories); err != nil {
		return err
	}
	return checkStates(ctx, s.orders, stories, "expired")
}
