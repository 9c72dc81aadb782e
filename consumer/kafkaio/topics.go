package kafkaio

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/topicname"
)

// describe returns metadata in which every one of the topics has partitions.
func describe(ctx context.Context, client *wire.Client, topics []string) (*wire.Metadata, error) {
	for _, topic := range topics {
		if err := topicname.Check(topic); err != nil {
			return nil, wire.Permanent(err)
		}
	}
	meta, err := client.Metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	return meta, checkTopics(meta, topics)
}

func checkTopics(meta *wire.Metadata, topics []string) error {
	for _, name := range topics {
		topic := meta.Topics[name]
		err := topic.Err
		if errors.Is(err, kafka.UnknownTopicOrPartition) || err == nil && len(topic.Leaders) == 0 {
			err = stream.ErrNoTopic
		}
		if err != nil {
			return fmt.Errorf("topic %s: %w", name, err)
		}
	}
	return nil
}

// firstContact is describe for a cluster that has never answered. Failure then
// is most likely a wrong setting, so it is reported within seconds.
func firstContact(ctx context.Context, client *wire.Client, topics []string) (meta *wire.Metadata, err error) {
	err = retry(ctx, "connect", briefly, func() error {
		if meta, err = describe(ctx, client, topics); err != nil {
			return err
		}
		if _, err := client.Reach(ctx, meta.Brokers); err != nil {
			return fmt.Errorf("no address in the cluster's advertised.listeners answers: %w", err)
		}
		return nil
	})
	return meta, err
}
