// Gorm is a service whose handlers write through GORM, associations included, in
// the transaction that commits their events. It needs the README's servers and topic.
// With an order's id as its argument, it cancels that order instead.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func open(ctx context.Context, url string) (*shop, error) {
	db, err := gorm.Open(postgres.Open(url))
	if err != nil {
		return nil, err
	}
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	if err := pgstore.MigrateSQL(ctx, pool); err != nil {
		return nil, err
	}
	store, err := pgstore.NewSQL(ctx, pool)
	if err != nil {
		return nil, err
	}
	s := &shop{db: db, store: store}
	return s, s.migrate()
}

func run(ctx context.Context, args []string) error {
	cfg, err := config.Load("inorder.yaml")
	if err != nil {
		return err
	}
	s, err := open(ctx, cfg.Store)
	if err != nil {
		return err
	}
	if len(args) > 0 {
		machine, err := cfg.Machines[0].Compile()
		if err != nil {
			return err
		}
		return s.cancel(ctx, machine, args[0])
	}
	source, err := kafkaio.NewSource(cfg.Kafka)
	if err != nil {
		return err
	}
	c, err := consumer.New(consumer.Config{Machines: cfg.Machines, Source: source, Store: s.store})
	if err != nil {
		return err
	}
	s.register(c)
	return c.Run(ctx)
}
