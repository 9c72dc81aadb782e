// Command payments is two services that agree on every order with no distributed
// transaction:
//
//	customer -HTTP-> shop: Transition, Append -> relay -> Kafka -> billing -> bank
//	                 shop <- Kafka <- relay <- billing: Emit
//
// It runs them with a bank and 100 customers, checks the bank's books and exits:
//
//	go run ./examples/payments
//
// That needs no server. With -brokers and -postgres it uses real ones, where it
// creates two topics and the schemas "shop" and "billing". There, -part runs one
// part as a process of its own, which may be killed at any moment.
//
// What a service would write is in shop.go, billing.go and parts.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/examples/internal/demo"
)

type options struct{ brokers, postgres, part, shop, bank string }

func main() {
	var o options
	flag.StringVar(&o.brokers, "brokers", "", "Kafka's `addresses`, comma-separated; needs -postgres")
	flag.StringVar(&o.postgres, "postgres", "", "`URL` of a database; needs -brokers")
	flag.StringVar(&o.part, "part", "", "run only `shop`, billing, relay or bank, until stopped")
	flag.StringVar(&o.shop, "shop", "127.0.0.1:8080", "with -part, the shop's `address`")
	flag.StringVar(&o.bank, "bank", "127.0.0.1:8081", "with -part, the bank's `address`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "payments:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	if o.part == "bank" {
		return listen(o.bank, func(l net.Listener) error { return demo.Serve(ctx, l, newBank()) })
	}
	if (o.brokers == "") != (o.postgres == "") || o.part != "" && o.brokers == "" {
		return errors.New("give both -brokers and -postgres or, without -part, neither")
	}
	brokers, stopKafka, err := demo.Kafka(ctx, o.brokers, requestsTopic, resultsTopic)
	if err != nil {
		return err
	}
	defer stopKafka()
	open, where := openPostgres, o.postgres
	if where == "" {
		if where, err = os.MkdirTemp("", "payments"); err != nil {
			return err
		}
		defer os.RemoveAll(where)
		open = openSQLite
	}
	s := system{brokers: brokers}
	if s.shop, err = open(ctx, where, "shop"); err != nil {
		return err
	}
	defer s.shop.close()
	if s.billing, err = open(ctx, where, "billing"); err != nil {
		return err
	}
	defer s.billing.close()
	return s.runPart(ctx, o, out)
}

func (s system) runPart(ctx context.Context, o options, out io.Writer) error {
	switch o.part {
	case "shop":
		return listen(o.shop, func(l net.Listener) error { return s.runShop(ctx, l) })
	case "billing":
		return s.runBilling(ctx, "http://"+o.bank)
	case "relay":
		return s.runRelays(ctx)
	case "":
		return listen("127.0.0.1:0", func(shop net.Listener) error {
			return listen("127.0.0.1:0", func(bank net.Listener) error { return s.runAll(ctx, shop, bank, out) })
		})
	}
	return fmt.Errorf("there is no part %q", o.part)
}

func (s system) runAll(ctx context.Context, shopListener, bankListener net.Listener, out io.Writer) error {
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	bank, customers := newBank(), newCustomers(100)
	group.Go(func() error { return demo.Serve(ctx, bankListener, bank) })
	group.Go(func() error { return s.runShop(ctx, shopListener) })
	group.Go(func() error { return s.runBilling(ctx, "http://"+bankListener.Addr().String()) })
	group.Go(func() error { return s.runRelays(ctx) })
	group.Go(func() error {
		defer finish()
		return goShopping(ctx, "http://"+shopListener.Addr().String(), bank, customers)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	endings := map[string]int{}
	for _, c := range customers {
		endings[c.ending]++
	}
	fmt.Fprintf(out, "ok: %d orders are paid, %d refunded and %d declined, and the bank moved each sum exactly once\n",
		endings["paid"], endings["refunded"], endings["declined"])
	return nil
}

func listen(addr string, use func(net.Listener) error) error {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer l.Close()
	return use(l)
}
