// Command orders is an order service. It feeds itself late, repeated and illegal
// events, shows what became of them, checks the result and exits:
//
//	go run ./examples/orders
//
// That needs no server: the broker runs inside the process, and the store is
// SQLite. With -brokers and -postgres it uses real ones, where it creates the
// topic "orders" and its tables. With -serve it stays up under live traffic.
//
// What a service would write is in inorder.yaml, shop.go and service.go.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/examples/internal/demo"
)

//go:embed inorder.yaml
var configText []byte

const orders = 600

type options struct{ brokers, postgres, serve string }

func main() {
	var o options
	flag.StringVar(&o.brokers, "brokers", "", "Kafka's `addresses`, comma-separated; needs -postgres")
	flag.StringVar(&o.postgres, "postgres", "", "`URL` of a database; needs -brokers")
	flag.StringVar(&o.serve, "serve", "", "stay up, with the console, /metrics and /healthz at this `address`, such as 127.0.0.1:9464")
	flag.Parse()
	if o.serve == "" {
		slog.SetLogLoggerLevel(slog.LevelError) // the troubles to come are on purpose
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	if (o.brokers == "") != (o.postgres == "") {
		return errors.New("give both -brokers and -postgres, or neither")
	}
	cfg, err := config.Parse("inorder.yaml", configText)
	if err != nil {
		return err
	}
	brokers, stopKafka, err := demo.Kafka(ctx, o.brokers, cfg.Machines[0].Topics...)
	if err != nil {
		return err
	}
	defer stopKafka()
	cfg.Kafka.Brokers = brokers
	db, err := demo.OpenDatabase(ctx, o.postgres)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, createReceipts); err != nil {
		return err
	}
	s := &show{options: o, out: out, cfg: cfg, auditor: auditor{db: db, registry: prometheus.NewRegistry()}}
	return s.run(ctx)
}

// show runs the service, and plays its customers and its operator.
type show struct {
	options
	auditor
	out      io.Writer
	cfg      *config.File
	consumer *consumer.Consumer
	traffic  traffic
}

func (s *show) run(ctx context.Context) (err error) {
	if s.consumer, err = newConsumer(s.cfg, s.db.Store, s.registry); err != nil {
		return err
	}
	if s.admin, err = admin.New(s.db.Store, s.cfg.Machines[0]); err != nil {
		return err
	}
	publisher, err := kafkaio.NewPublisher(s.cfg.Kafka)
	if err != nil {
		return err
	}
	defer publisher.Close()
	s.traffic = traffic{publisher: publisher, topic: s.cfg.Machines[0].Topics[0], prefix: "order-"}
	if s.postgres != "" {
		s.traffic.prefix += strconv.FormatInt(time.Now().UnixMilli(), 36) + "-"
	}

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.consumer.Run(ctx) })
	group.Go(func() error {
		defer finish()
		if err := s.tellStories(ctx); err != nil || s.serve == "" {
			return err
		}
		return s.stayUp(ctx)
	})
	return group.Wait()
}

func (s *show) tellStories(ctx context.Context) error {
	if err := s.traffic.burst(ctx, orders); err != nil {
		return err
	}
	for i := range orders {
		if err := demo.Await(ctx, func() error { return s.checkOrder(ctx, s.traffic.key(i), stories[i%len(stories)]) }); err != nil {
			return err
		}
	}
	for i, story := range stories {
		if err := s.showOrder(ctx, s.out, s.traffic.key(i), story); err != nil {
			return err
		}
	}
	fmt.Fprintln(s.out)
	if err := s.showViolations(s.out); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\nok: all %d orders took their events once and in order, and have the right receipts\n", orders)
	return nil
}

func (s *show) stayUp(ctx context.Context) error {
	routes, err := newRoutes(s.cfg, s.db.Store, s.registry, s.consumer)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.serve)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\nThe console is at http://%s/ beside /metrics and /healthz. Ctrl-C stops.\n", listener.Addr())
	if s.db.File != "" {
		fmt.Fprintf(s.out, "Try: go run ./cmd/inorder status -c examples/orders/inorder.yaml --store sqlite:%s\n", s.db.File)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return demo.Serve(ctx, listener, routes) })
	group.Go(func() error { return s.traffic.trickle(ctx, orders) })
	return group.Wait()
}
