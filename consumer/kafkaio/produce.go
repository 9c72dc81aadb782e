package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

const (
	// batchBytes is below a broker's default max.message.bytes.
	batchBytes   = 900 << 10
	requestBytes = 8 << 20
	// A record and a header take at most this much beyond their own bytes.
	recordOverhead = 36
	headerOverhead = 10
	// replicationTimeout is how long a leader may wait for its replicas.
	replicationTimeout = 10 * time.Second
	acksFromAll        = -1
)

var errNoAnswer = errors.New("the broker's response leaves the partition out")

// queue is what one call still has to write to a partition.
type queue struct {
	partition stream.Partition
	records   []*stream.Record
	limit     int   // bytes in a batch
	sent      int   // records in the batch in flight
	err       error // the outcome of the last round
}

// round sends the next batch of each queue, to all leaders at once. It returns
// the queues that are not yet empty, and the gravest of their errors.
func (p *Publisher) round(ctx context.Context, queues []*queue) ([]*queue, error) {
	byLeader := map[string][]*queue{}
	for _, q := range queues {
		l, err := p.layout(ctx, q.partition.Topic)
		if err != nil {
			return queues, err
		}
		var leader string
		if leader, q.err = l.meta.Leader(q.partition); q.err == nil {
			byLeader[leader] = append(byLeader[leader], q)
		}
	}
	var wg sync.WaitGroup
	for leader, led := range byLeader {
		wg.Go(func() { p.produce(ctx, leader, led) })
	}
	wg.Wait()

	var gravest error
	for _, q := range queues {
		if q.err != nil {
			p.expire(q.partition.Topic)
			if gravest == nil || !wire.Retriable(q.err) {
				gravest = fmt.Errorf("%v: %w", q.partition, q.err)
			}
		}
	}
	return slices.DeleteFunc(queues, func(q *queue) bool { return len(q.records) == 0 }), gravest
}

// produce sends one request, with a batch from as many of the queues as fit.
func (p *Publisher) produce(ctx context.Context, leader string, queues []*queue) {
	req, sent := produceRequest(queues)
	var res *produce.Response
	err := p.limited(ctx, func() (err error) {
		res, err = wire.Call[*produce.Response](ctx, p.client, leader, req, replicationTimeout)
		return err
	})
	if err != nil {
		for _, q := range sent {
			q.err = err
		}
		return
	}
	for _, t := range res.Topics {
		for _, answer := range t.Partitions {
			if q := sent[stream.Partition{Topic: t.Topic, Index: answer.Partition}]; q != nil {
				q.err = q.settle(answer)
			}
		}
	}
}

func produceRequest(queues []*queue) (*produce.Request, map[stream.Partition]*queue) {
	sent := make(map[stream.Partition]*queue, len(queues))
	batches := map[string][]produce.RequestPartition{}
	total := 0
	for _, q := range queues {
		if total >= requestBytes {
			break
		}
		total += q.cut()
		q.err, sent[q.partition] = errNoAnswer, q
		batches[q.partition.Topic] = append(batches[q.partition.Topic], produce.RequestPartition{
			Partition: q.partition.Index,
			RecordSet: protocol.RecordSet{Records: &recordReader{records: q.records[:q.sent]}},
		})
	}
	req := &produce.Request{Acks: acksFromAll, Timeout: int32(replicationTimeout.Milliseconds())}
	for topic, partitions := range batches {
		req.Topics = append(req.Topics, produce.RequestTopic{Topic: topic, Partitions: partitions})
	}
	return req, sent
}

// cut chooses the next batch, of at least one record, and returns its size.
func (q *queue) cut() (size int) {
	q.sent = 0
	for _, r := range q.records {
		n := r.Size() + recordOverhead + headerOverhead*len(r.Headers)
		if q.sent > 0 && size+n > q.limit {
			break
		}
		size += n
		q.sent++
	}
	return size
}

// settle applies the broker's answer to the batch in flight.
func (q *queue) settle(answer produce.ResponsePartition) error {
	err := wire.Code(answer.ErrorCode)
	tooLarge := errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
	switch {
	case err == nil:
		q.records = q.records[q.sent:]
	case tooLarge && q.sent > 1:
		q.limit = q.cut() / 2
	case tooLarge:
		r := q.records[0]
		return wire.Permanent(fmt.Errorf("%w: key %.64q has %d bytes, over the topic's max.message.bytes", stream.ErrTooLarge, r.Key, r.Size()))
	case answer.ErrorMessage != "":
		return fmt.Errorf("%w: %s", err, answer.ErrorMessage)
	default:
		return err
	}
	return nil
}

// recordReader presents records to kafka-go's encoder.
type recordReader struct {
	records []*stream.Record
	current protocol.Record
}

func (rr *recordReader) ReadRecord() (*protocol.Record, error) {
	if len(rr.records) == 0 {
		return nil, io.EOF
	}
	r := rr.records[0]
	rr.records = rr.records[1:]
	headers := rr.current.Headers[:0]
	for _, h := range r.Headers {
		headers = append(headers, protocol.Header{Key: h.Name, Value: h.Value})
	}
	rr.current = protocol.Record{Time: r.Time, Key: protocol.NewBytes(r.Key), Value: protocol.NewBytes(r.Value), Headers: headers}
	return &rr.current, nil
}
