package main

import (
	"cmp"
	"context"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
)

type relayCmd struct {
	StandbyWait *duration `placeholder:"30s" help:"How long a message may wait for a Postgres standby that is behind or gone. 0 waits for none."`
}

func (*relayCmd) Help() string {
	return "It sends what services wrote with Append and Emit, at least once and in each key's order, " +
		"until SIGINT or SIGTERM. Several relays may run."
}

func (c *relayCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection, config.KafkaSection)
	if err != nil {
		return err
	}
	publisher, err := a.openPublisher(file)
	if err != nil {
		return err
	}
	s, err := a.openStore(ctx, file, refuse)
	if err != nil {
		return err
	}
	if err := reachBrokers(ctx, file.Kafka); err != nil {
		return err
	}
	cfg := outbox.Config{Store: s, Publisher: publisher, Logger: a.log}
	if c.StandbyWait != nil {
		cfg.StandbyWait = cmp.Or(time.Duration(*c.StandbyWait), -1)
	}
	relay, err := outbox.NewRelay(cfg)
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}

// reachBrokers fails on a wrong address, which a relay would take for an outage.
func reachBrokers(ctx context.Context, cfg config.Kafka) error {
	cfg.Group = "never-joined"
	source, err := kafkaio.NewSource(cfg)
	if err == nil {
		_, err = source.Ends(ctx, nil)
	}
	return err
}
