package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/test/testenv"
)

// metadataRetry keeps franz-go from waiting seconds for a topic that is new.
const metadataRetry = 50 * time.Millisecond

// topicFor returns a topic that holds exactly these events. Its name follows
// from them, so one that an earlier run or invocation filled is used again.
func (b *bench) topicFor(ctx context.Context, w workload, events []event) (string, error) {
	if w.disorder {
		events = disordered(events)
	}
	sample := crc32.NewIEEE()
	for i := 0; i < len(events); i += 97 {
		r := envelopes[w.envelope].wrap(events[i])
		fmt.Fprintf(sample, "%s%s%v", r.Key, r.Value, r.Headers)
	}
	topic := fmt.Sprintf("bench-%s-%d-%d-%08x", w.source, len(events), b.partitions, sample.Sum32())
	broker := testenv.Broker{Addr: b.kafka}
	switch held, err := b.countRecords(ctx, topic); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
	case err != nil:
		return "", err
	case held == len(events):
		return topic, nil
	default:
		return "", errors.Join(fmt.Errorf("topic %s was left half filled and is now deleted; run again", topic), broker.DeleteTopic(topic))
	}
	if err := broker.CreateTopic(topic, b.partitions); err != nil {
		return "", err
	}
	client, err := b.producer(topic, 20*time.Millisecond)
	if err != nil {
		return "", err
	}
	defer client.Close()
	return topic, publish(ctx, client, w, events)
}

func (b *bench) producer(topic string, linger time.Duration) (*kgo.Client, error) {
	return kgo.NewClient(kgo.SeedBrokers(b.kafka), kgo.DefaultProduceTopic(topic),
		kgo.ProducerLinger(linger), kgo.ProducerBatchMaxBytes(128<<10), kgo.MetadataMinAge(metadataRetry))
}

func (b *bench) countRecords(ctx context.Context, topic string) (int, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(b.kafka))
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return 0, err
	}
	n := 0
	ends.Each(func(o kadm.ListedOffset) { n += int(o.Offset) })
	return n, ends.Error()
}

// publish sends the events at the workload's rate, or else all at once.
func publish(ctx context.Context, client *kgo.Client, w workload, events []event) error {
	promise := kgo.AbortingFirstErrPromise(client)
	began := time.Now()
	for i, e := range events {
		if ctx.Err() != nil {
			break
		}
		if w.perSecond > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(w.perSecond))))
			// The first fifth warms everything up, and is not timed.
			if i >= len(events)/5 {
				e.Sent = time.Now().UnixNano()
			}
		}
		client.Produce(ctx, envelopes[w.envelope].wrap(e), promise.Promise())
	}
	return errors.Join(client.Flush(ctx), promise.Err(), ctx.Err())
}
