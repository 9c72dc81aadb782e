package main

import (
	"context"
	"embed"
	"net"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/examples/internal/demo"
)

const requestsTopic, resultsTopic = "payment-requests", "payment-results"

//go:embed *.yaml
var configs embed.FS

// database is one service's own: a schema in Postgres, or a file.
type database struct {
	store  consumer.Store
	record recorder
	close  func()
}

func openPostgres(ctx context.Context, url, service string) (*database, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, err
	}
	var store *pgstore.Store
	if err = pgstore.Migrate(ctx, pool, pgstore.Schema(service)); err == nil {
		store, err = pgstore.New(ctx, pool, pgstore.Schema(service))
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &database{store, postgresRecorder(pool, store), pool.Close}, nil
}

func openSQLite(ctx context.Context, dir, service string) (*database, error) {
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, service+".db"))
	if err != nil {
		return nil, err
	}
	return &database{store, sqliteRecorder(store), func() { _ = store.Close() }}, nil
}

// system is what the parts stand on. Each part can be a process of its own.
type system struct {
	brokers       []string
	shop, billing *database
}

// runShop serves customers, and consumes billing's results. Those only move the
// order, so they need no handlers.
func (s system) runShop(ctx context.Context, listener net.Listener) error {
	c, machine, err := s.newConsumer("shop.yaml", s.shop)
	if err != nil {
		return err
	}
	api, err := newShop(s.shop, machine)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Run(ctx) })
	group.Go(func() error { return demo.Serve(ctx, listener, api) })
	return group.Wait()
}

func (s system) runBilling(ctx context.Context, bankURL string) error {
	c, _, err := s.newConsumer("billing.yaml", s.billing)
	if err != nil {
		return err
	}
	billing{bankURL}.register(c)
	return c.Run(ctx)
}

// runRelays publishes both services' outboxes. A relay may as well run inside
// each service.
func (s system) runRelays(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, db := range []*database{s.shop, s.billing} {
		group.Go(func() error { return runRelay(ctx, config.Kafka{Brokers: s.brokers}, db.store) })
	}
	return group.Wait()
}

func runRelay(ctx context.Context, kafka config.Kafka, store consumer.Store) error {
	publisher, err := kafkaio.NewPublisher(kafka)
	if err != nil {
		return err
	}
	defer publisher.Close()
	relay, err := outbox.NewRelay(outbox.Config{Store: store, Publisher: publisher})
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}

func (s system) newConsumer(file string, db *database) (c *consumer.Consumer, machine config.Machine, err error) {
	text, err := configs.ReadFile(file)
	if err != nil {
		return nil, machine, err
	}
	cfg, err := config.Parse(file, text)
	if err != nil {
		return nil, machine, err
	}
	cfg.Kafka.Brokers = s.brokers
	source, err := kafkaio.NewSource(cfg.Kafka)
	if err != nil {
		return nil, machine, err
	}
	c, err = consumer.New(consumer.Config{Machines: cfg.Machines, Source: source, Store: db.store})
	return c, cfg.Machines[0], err
}
