package testenv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
)

// Broker manages topics on anything that speaks Kafka's protocol. Its methods
// return once their change is visible to clients.
type Broker struct {
	// Addr is the broker's host and port.
	Addr string
}

// Topic creates a topic with a unique name, and deletes it when the test ends.
// Settings are name=value.
func (b Broker) Topic(tb testing.TB, partitions int, settings ...string) string {
	tb.Helper()
	name := UniqueName("topic")
	Check(tb, b.CreateTopic(name, partitions, settings...))
	tb.Cleanup(func() { _ = b.DeleteTopic(name) }) // the test may have ended the broker
	return name
}

// CreateTopic creates a topic. Settings are name=value.
func (b Broker) CreateTopic(name string, partitions int, settings ...string) error {
	return b.create(kafka.TopicConfig{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}, settings)
}

func (b Broker) create(topic kafka.TopicConfig, settings []string) error {
	name, partitions := topic.Topic, max(topic.NumPartitions, len(topic.ReplicaAssignments))
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: key, ConfigValue: value})
	}
	return b.change(name, partitions, func(ctx context.Context, c *kafka.Client) error {
		res, err := c.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
		if err != nil {
			return err
		}
		return res.Errors[name]
	})
}

// AddPartitions grows a topic to a total number of partitions.
func (b Broker) AddPartitions(name string, total int) error {
	return b.change(name, total, func(ctx context.Context, c *kafka.Client) error {
		res, err := c.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{
			Topics: []kafka.TopicPartitionsConfig{{Name: name, Count: int32(total)}}})
		if err != nil {
			return err
		}
		return res.Errors[name]
	})
}

// DeleteTopic deletes a topic.
func (b Broker) DeleteTopic(name string) error {
	return b.change(name, 0, func(ctx context.Context, c *kafka.Client) error {
		res, err := c.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{name}})
		if err != nil {
			return err
		}
		return res.Errors[name]
	})
}

// change makes a request and waits for the topic to have that many partitions.
func (b Broker) change(topic string, partitions int, request func(context.Context, *kafka.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	client, done := b.client()
	defer done()
	err := request(ctx, client)
	if err == nil {
		err = awaitReady(func(ctx context.Context) error { return b.serves(ctx, topic, partitions) }, nil)
	}
	if err != nil {
		return fmt.Errorf("topic %s: %w", topic, err)
	}
	return nil
}

// client returns a client with no cached metadata.
func (b Broker) client() (c *kafka.Client, done func()) {
	transport := &kafka.Transport{}
	return &kafka.Client{Addr: kafka.TCP(b.Addr), Transport: transport}, transport.CloseIdleConnections
}

func (b Broker) serves(ctx context.Context, topic string, partitions int) error {
	client, done := b.client()
	defer done()
	meta, err := client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})
	if err != nil {
		return err
	}
	if n := len(meta.Topics[0].Partitions); n != partitions {
		return fmt.Errorf("it has %d partitions, not %d", n, partitions)
	}
	if partitions == 0 {
		return nil
	}
	// A leader is announced a moment before it answers.
	ends := make([]kafka.OffsetRequest, partitions)
	for i := range ends {
		ends[i] = kafka.LastOffsetOf(i)
	}
	offsets, err := client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: ends}})
	if err != nil {
		return err
	}
	for _, answer := range offsets.Topics[topic] {
		err = errors.Join(err, answer.Error)
	}
	return err
}

func (b Broker) ready(ctx context.Context) error {
	client, done := b.client()
	defer done()
	meta, err := client.Metadata(ctx, &kafka.MetadataRequest{})
	if err == nil && len(meta.Brokers) == 0 {
		return errors.New("no broker has registered")
	}
	return err
}
