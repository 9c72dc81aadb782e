package pgstore_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
)

// A whole service on Kafka and Postgres.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := serve(ctx, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec(`INSERT INTO paid_orders (order_id) VALUES ($1)`, e.Key)
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}

func serve(ctx context.Context, pay consumer.Handler) error {
	cfg, err := config.Load("inorder.yaml")
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, cfg.Store) // or the pool that you already have
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := pgstore.New(ctx, pool) // after `inorder migrate` or pgstore.Migrate
	if err != nil {
		return err
	}
	source, err := kafkaio.NewSource(cfg.Kafka)
	if err != nil {
		return err
	}
	c, err := consumer.New(consumer.Config{Machines: cfg.Machines, Source: source, Store: store})
	if err != nil {
		return err
	}
	c.Handle("order", "pay", pay)
	return c.Run(ctx)
}
