package main

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	wm "github.com/ThreeDotsLabs/watermill/message"
)

// runWatermill runs the hand-written statement in a router. Its Kafka subscriber
// waits for each message's acknowledgement, so it has one worker per partition.
func (p *peer) runWatermill(ctx context.Context) error {
	cfg := kafka.DefaultSaramaSubscriberConfig()
	cfg.Version = sarama.V3_6_0_0
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.MaxProcessingTime = time.Minute // or one full partition makes it fetch again
	cfg.ChannelBufferSize = 4096
	subscriber, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: []string{p.Kafka}, ConsumerGroup: p.Group,
		Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: cfg,
	}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router, err := wm.NewRouter(wm.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	router.AddConsumerHandler("apply", p.Topic, subscriber, func(m *wm.Message) error {
		p.assigned(p.Share) // it runs as one process, so any message means that it has joined
		if err := p.awaitRelease(ctx); err != nil {
			return err
		}
		p.received()
		err := p.handle(context.Background(), m.Payload)
		if err != nil {
			fail(err)
		}
		return err
	})
	if err := router.Run(ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}
