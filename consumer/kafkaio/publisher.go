package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

const (
	maxRecordBytes = 16 << 20
	// publishPatience is how long Publish rides out an outage.
	publishPatience = 30 * time.Second
)

var errClosed = wire.Permanent(errors.New("the publisher is closed"))

// Publisher writes keyed records, acknowledged by all in-sync replicas. It is
// safe for concurrent use.
type Publisher struct {
	// Metadata has connections of its own, which no produce quota throttles.
	describing, producing *wire.Client
	// Topics that are missing use up only firstLookups.
	lookups, firstLookups *semaphore.Weighted
	balancer              kafka.Balancer

	mu      sync.Mutex
	leaders map[string]*leader
	layouts map[string]layout
	closed  bool
}

var _ interface {
	stream.Publisher
	stream.Partitioner
} = (*Publisher)(nil)

// NewPublisher checks the settings. It does not connect.
func NewPublisher(cfg config.Kafka) (*Publisher, error) { return Connection{}.NewPublisher(cfg) }

// NewPublisher is the package's [NewPublisher] over this kind of connection.
func (c Connection) NewPublisher(cfg config.Kafka) (*Publisher, error) {
	dialer, err := wire.Overrides(c).NewDialer(cfg)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	p := &Publisher{describing: dialer.NewClient(), producing: dialer.NewClient(),
		lookups: semaphore.NewWeighted(maxRequests), firstLookups: semaphore.NewWeighted(maxRequests),
		leaders: map[string]*leader{}, layouts: map[string]layout{}}
	switch cfg.Partitioner {
	case "", "java":
		p.balancer = kafka.Murmur2Balancer{Consistent: true}
	case "librdkafka":
		p.balancer = kafka.CRC32Balancer{Consistent: true}
	case "sarama":
		p.balancer = &kafka.Hash{}
	default:
		return nil, fmt.Errorf("kafka: partitioner %q is not java, librdkafka or sarama", cfg.Partitioner)
	}
	return p, nil
}

// Close closes the connections. Calls under way finish; later ones fail.
func (p *Publisher) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.describing.Close()
	p.producing.Close()
	return nil
}

// Publish writes each record to the topic in its Partition.Topic, on the
// partition that its key hashes to, and returns once all are acknowledged. A
// zero Time means now.
//
// A record is sent only after the earlier ones for its partition have been
// acknowledged, or together with them, so none lands without its predecessors.
// A retry can add a second copy, even after later records. After an error some
// records may have been written: publish them all again before any later event
// of their keys. Concurrent calls have no order.
//
// Publish rides out an outage for 30 seconds, or for two if the topic has never
// been found, and then returns [stream.ErrUnavailable]. It waits for as long as
// a broker's quota asks. A record with no key or over 16 MiB, or a missing topic,
// fails the call before anything is written. One over its topic's or broker's
// limit is [stream.ErrTooLarge] too, but is found only by sending it.
func (p *Publisher) Publish(ctx context.Context, records ...stream.Record) error {
	queues, err := p.route(ctx, records)
	for err == nil && len(queues) > 0 {
		err = retry(ctx, "publish", publishPatience, func() (err error) {
			queues, err = p.round(ctx, queues)
			return err
		})
	}
	return publishError(ctx, err)
}

// Partitions returns the number of a topic's partitions, and the function by
// which Publish chooses among them.
func (p *Publisher) Partitions(ctx context.Context, topic string) (n int, of func(key []byte) int, err error) {
	l, err := p.currentLayout(ctx, topic)
	return len(l.indexes), func(key []byte) int { return p.choose(key, l.indexes) }, publishError(ctx, err)
}

func (p *Publisher) choose(key []byte, indexes []int) int {
	return p.balancer.Balance(kafka.Message{Key: key}, indexes...)
}

func publishError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil && wire.Retriable(err) && !errors.Is(err, stream.ErrNoTopic):
		return fmt.Errorf("kafka: %w: %w", stream.ErrUnavailable, err)
	}
	return fmt.Errorf("kafka: %w", err)
}

// route sorts records into a queue for each partition.
func (p *Publisher) route(ctx context.Context, records []stream.Record) ([]*queue, error) {
	indexes := map[string][]int{} // fixed for the call, so that a key stays on one partition
	queues := map[stream.Partition]*queue{}
	for i := range records {
		r := &records[i]
		topic := r.Partition.Topic
		if len(r.Key) == 0 {
			return nil, wire.Permanent(fmt.Errorf("publish to %s: %w (number %d of %d)", topic, ErrNoKey, i+1, len(records)))
		}
		if r.Size() > maxRecordBytes {
			return nil, wire.Permanent(fmt.Errorf("publish to %s: %w: key %.64q has %d bytes, and the limit is 16 MiB",
				topic, stream.ErrTooLarge, r.Key, r.Size()))
		}
		if indexes[topic] == nil {
			l, err := p.currentLayout(ctx, topic)
			if err != nil {
				return nil, err
			}
			indexes[topic] = l.indexes
		}
		to := stream.Partition{Topic: topic, Index: int32(p.choose(r.Key, indexes[topic]))}
		if queues[to] == nil {
			queues[to] = &queue{partition: to, limit: requestBytes}
		}
		queues[to].records = append(queues[to].records, r)
	}
	return slices.Collect(maps.Values(queues)), nil
}
