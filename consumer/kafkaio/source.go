package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// Source reads topics as a member of a consumer group. It holds connections
// only during its calls, and needs no closing.
type Source struct {
	dialer    *wire.Dialer
	group     string
	bootstrap string
	secured   bool

	started atomic.Bool                 // a Run has found the brokers and its topics
	running atomic.Pointer[wire.Client] // the client of the Run under way
}

var _ stream.Source = (*Source)(nil)

// NewSource checks the settings. It does not connect.
func NewSource(cfg config.Kafka) (*Source, error) { return Connection{}.NewSource(cfg) }

// Group returns the name of the consumer group.
func (s *Source) Group() string { return s.group }

// Run delivers committed records to sink until ctx ends. It then gives work
// under way three seconds, commits, leaves the group and returns nil.
//
// Until a Run has once found the brokers and the topics, failing to is an error
// within seconds. After that outages are ridden out, and an error means refused
// credentials or permissions, an unreadable log, or an [OffsetError].
func (s *Source) Run(ctx context.Context, topics []string, sink stream.Sink) error {
	if len(topics) == 0 {
		return errors.New("kafka: no topic to read")
	}
	client := s.dialer.NewClient()
	if !s.running.CompareAndSwap(nil, client) {
		return errors.New("kafka: the source is already running")
	}
	defer s.running.Store(nil)
	defer client.Close()

	err := s.run(ctx, client, distinct(topics), sink)
	if ctx.Err() != nil && !errors.As(err, new(*OffsetError)) {
		return nil
	}
	return fmt.Errorf("kafka: %w", err)
}

// run takes part in one generation of the group after another. It always ends
// in an error, if only that of ctx.
func (s *Source) run(ctx context.Context, client *wire.Client, topics []string, sink stream.Sink) error {
	if !s.started.Load() {
		if _, err := firstContact(ctx, client, topics); err != nil {
			return err
		}
		s.started.Store(true)
	}
	m := &member{client: client, group: s.group, topics: topics}
	defer m.leave(ctx)
	for {
		seat, err := m.join(ctx)
		if err != nil {
			return err
		}
		g := &generation{source: s, member: m, seat: seat, sink: sink}
		if err := g.run(ctx); !mustRejoin(err) {
			return err
		}
	}
}

// Ends returns the offset after the last record in each partition, open
// transactions included. In an outage it fails after a few seconds.
func (s *Source) Ends(ctx context.Context, topics []string) (map[stream.Partition]stream.Offset, error) {
	ends, _, err := s.edges(ctx, topics, wire.Latest)
	return ends, err
}

func (s *Source) edges(ctx context.Context, topics []string, edge wire.Edge) (offsets map[stream.Partition]stream.Offset, meta *wire.Metadata, err error) {
	topics = distinct(topics)
	if err := s.ask(ctx, "find the ends of partitions", func(client *wire.Client) (err error) {
		if meta, err = describe(ctx, client, topics); err == nil {
			offsets, err = client.Offsets(ctx, meta, partitionsOf(meta, topics), edge)
		}
		return err
	}); err != nil {
		return nil, nil, err
	}
	return offsets, meta, nil
}

// ask tries for a few seconds, with the client of the Run under way if there is one.
func (s *Source) ask(ctx context.Context, doing string, try func(*wire.Client) error) error {
	client := s.running.Load()
	if client == nil {
		client = s.dialer.NewClient()
		defer client.Close()
	}
	if err := retry(ctx, doing, briefly, func() error { return try(client) }); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	return nil
}

func distinct(topics []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

func partitionsOf(meta *wire.Metadata, topics []string) (partitions []stream.Partition) {
	for _, topic := range topics {
		for index := range meta.Topics[topic].Leaders {
			partitions = append(partitions, stream.Partition{Topic: topic, Index: int32(index)})
		}
	}
	return partitions
}
