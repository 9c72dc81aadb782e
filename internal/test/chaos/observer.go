package main

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/stream"
)

// offsets leaves out those that are zero.
type offsets map[stream.Partition]int64

func (o offsets) set(topic string, partition int32, offset int64) {
	if offset > 0 {
		o[stream.Partition{Topic: topic, Index: partition}] = offset
	}
}

// observer looks at the brokers through a client that shares no code with the library.
type observer struct{ brokers []string }

func (o *observer) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(o.brokers...), kgo.DisableClientMetrics())...)
}

func (o *observer) request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	client, err := o.connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Request(ctx, req)
}

func (o *observer) ends(ctx context.Context, topics []string) (offsets, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	for _, topic := range topics {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for i := range int32(partitions) {
			t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: i, CurrentLeaderEpoch: -1, Timestamp: -1})
		}
		req.Topics = append(req.Topics, t)
	}
	res, err := o.request(ctx, req)
	if err != nil {
		return nil, err
	}
	ends := offsets{}
	for _, t := range res.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range t.Partitions {
			ends.set(t.Topic, p.Partition, p.Offset)
			err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return ends, err
}

// caughtUp reports whether a group has committed the ends of its topics.
func (o *observer) caughtUp(ctx context.Context, group string, topics []string) bool {
	ends, err := o.ends(ctx, topics)
	if err != nil {
		return false
	}
	res, err := o.request(ctx, &kmsg.OffsetFetchRequest{Group: group})
	if err != nil {
		return false
	}
	committed := offsets{}
	for _, t := range res.(*kmsg.OffsetFetchResponse).Topics {
		for _, p := range t.Partitions {
			committed.set(t.Topic, p.Partition, p.Offset)
		}
	}
	return maps.Equal(committed, ends)
}

// readOn passes f the records from read to the topics' ends, and moves read on.
func (o *observer) readOn(ctx context.Context, topics []string, read offsets, f func(*kgo.Record)) error {
	ends, err := o.ends(ctx, topics)
	if err != nil {
		return err
	}
	start := map[string]map[int32]kgo.Offset{}
	for p := range ends {
		if start[p.Topic] == nil {
			start[p.Topic] = map[int32]kgo.Offset{}
		}
		start[p.Topic][p.Index] = kgo.NewOffset().At(read[p])
	}
	client, err := o.connect(kgo.ConsumePartitions(start))
	if err != nil {
		return err
	}
	defer client.Close()
	for maps.DeleteFunc(ends, reachedIn(read)); len(ends) > 0; maps.DeleteFunc(ends, reachedIn(read)) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			f(r)
			read.set(r.Topic, r.Partition, r.Offset+1)
		})
	}
	return nil
}

func reachedIn(read offsets) func(stream.Partition, int64) bool {
	return func(p stream.Partition, end int64) bool { return read[p] >= end }
}
