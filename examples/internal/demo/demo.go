// Package demo is what the examples need only because they are examples: a
// broker with their topics, and a way to wait for their own results.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/inorder/inorder/internal/test/fakekafka"
)

const partitions = 4

// Kafka returns brokers that have the topics: those in the comma-separated list,
// or if it is empty one inside this process, which lasts until stop.
func Kafka(ctx context.Context, list string, topics ...string) (brokers []string, stop func(), err error) {
	if list != "" {
		brokers = strings.Split(list, ",")
		return brokers, func() {}, createTopics(ctx, brokers, topics)
	}
	fake, err := fakekafka.Start(partitions, topics...)
	if err != nil {
		return nil, nil, err
	}
	return []string{fake.Addr}, fake.Close, nil
}

func createTopics(ctx context.Context, brokers, topics []string) error {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	request := &kafka.CreateTopicsRequest{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kafka.TopicConfig{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1})
	}
	client := kafka.Client{Addr: kafka.TCP(brokers...), Transport: transport, Timeout: 10 * time.Second}
	response, err := client.CreateTopics(ctx, request)
	if err != nil {
		return fmt.Errorf("create topics at %v: %w", brokers, err)
	}
	for topic, err := range response.Errors {
		if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	return nil
}

// Await calls check until it passes. After two minutes, or when ctx ends, it
// gives up with check's last error.
func Await(ctx context.Context, check func() error) error {
	limit := time.After(2 * time.Minute)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-limit:
			return err
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// Serve serves HTTP until ctx ends.
func Serve(ctx context.Context, l net.Listener, h http.Handler) error {
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
