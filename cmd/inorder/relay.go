package main

import (
	"context"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/outbox"
)

type relayCmd struct{}

func (*relayCmd) Help() string {
	return "It sends what services wrote with Append and Emit, at least once and in each key's order, " +
		"until SIGINT or SIGTERM. Several relays may run."
}

func (*relayCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection, config.KafkaSection)
	if err != nil {
		return err
	}
	if err := a.needBrokers(file); err != nil {
		return err
	}
	publisher, err := kafkaio.NewPublisher(file.Kafka)
	if err != nil {
		return err
	}
	a.later(publisher.Close)
	s, err := a.openStore(ctx, file, refuse)
	if err != nil {
		return err
	}
	relay, err := outbox.NewRelay(outbox.Config{Store: s, Publisher: publisher, Logger: a.log})
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}
