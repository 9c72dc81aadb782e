// Command projection has a machine and a projection on one topic. The projection's first
// release has a bug. The second is deployed, the projection is rebuilt while more orders
// come, and one order is then forgotten:
//
//	go run ./examples/projection
//
// That needs no server. With -brokers and -postgres it uses real ones, whose topic and
// database must be empty.
//
// What a service would write is in inorder.yaml and service.go. An operator would run
// `inorder rebuild` and `inorder forget` where this uses package admin.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *brokers, *postgres, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "projection:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, brokerList, postgres string, out io.Writer) error {
	const orders = 200
	brokers, stopKafka, err := demo.Kafka(ctx, brokerList, "orders")
	if err != nil {
		return err
	}
	defer stopKafka()
	s, err := open(ctx, brokers, postgres)
	if err != nil {
		return err
	}
	defer s.db.Close()
	if err := errors.Join(s.createTables(ctx), s.publish(ctx, events(0, orders, 1, 3))); err != nil {
		return err
	}
	if err := s.serve(ctx, false, func(ctx context.Context) error {
		return demo.Await(ctx, func() error { return s.count(ctx, "sales", 2*orders) })
	}); err != nil {
		return err
	}
	fmt.Fprintf(out, "the first release has booked %d sales without their tax\n", 2*orders)
	return s.serve(ctx, true, func(ctx context.Context) error { return s.mend(ctx, orders, out) })
}

func (s *system) mend(ctx context.Context, orders int, out io.Writer) error {
	plan, err := s.rebuild(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(s.publish(ctx, events(0, orders, 4, eventsEach)), s.sales.AwaitRebuild(ctx, plan, nil)); err != nil {
		return err
	}
	if err := demo.Await(ctx, func() error { return s.audit(ctx, orders) }); err != nil {
		return err
	}
	fmt.Fprintf(out, "the second has read %d records again: all %d sales are right, and each was announced once\n", plan.Records, itemsEach*orders)
	for _, machine := range []*admin.Admin{s.orders, s.sales} {
		if _, err := machine.Forget(ctx, orderKey(0), admin.ForgetOptions{Reason: "asked for"}); err != nil {
			return err
		}
	}
	if err := errors.Join(s.count(ctx, "parcels", orders-1), s.count(ctx, "sales", itemsEach*(orders-1))); err != nil {
		return err
	}
	fmt.Fprintln(out, "ok: one order is forgotten, with its parcel and its sales")
	return nil
}

func (s *system) rebuild(ctx context.Context) (admin.RebuildPlan, error) {
	source, err := kafkaio.NewSource(s.cfg.Kafka)
	if err != nil {
		return admin.RebuildPlan{}, err
	}
	return s.sales.Rebuild(ctx, admin.RebuildOptions{Source: source, Reason: "totals left out the tax"})
}

// system is what the service stands on.
type system struct {
	cfg           *config.File
	db            *demo.Database
	orders, sales *admin.Admin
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
	if s.orders, err = admin.New(s.db.Store, s.cfg.Machines[0]); err == nil {
		s.sales, err = admin.New(s.db.Store, s.cfg.Machines[1])
	}
	if err != nil {
		s.db.Close()
		return nil, err
	}
	return s, nil
}

func (s *system) createTables(ctx context.Context) (err error) {
	for i := 0; i < len(tables) && err == nil; i++ {
		_, err = s.db.ExecContext(ctx, tables[i])
	}
	return err
}

func (s *system) newConsumer(withTax bool) (*consumer.Consumer, error) {
	source, err := kafkaio.NewSource(s.cfg.Kafka)
	if err != nil {
		return nil, err
	}
	c, err := consumer.New(consumer.Config{Machines: s.cfg.Machines, Source: source, Store: s.db.Store})
	if err == nil {
		register(c, withTax)
	}
	return c, err
}

// serve runs a release of the service until meanwhile returns.
func (s *system) serve(ctx context.Context, withTax bool, meanwhile func(context.Context) error) error {
	c, err := s.newConsumer(withTax)
	if err != nil {
		return err
	}
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Run(ctx) })
	group.Go(func() error { defer finish(); return meanwhile(ctx) })
	return group.Wait()
}
