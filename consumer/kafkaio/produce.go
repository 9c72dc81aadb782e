package kafkaio

import (
	"cmp"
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
	// A batch, a record and a header take at most this much beyond their own bytes.
	batchOverhead  = 70
	recordOverhead = 36
	headerOverhead = 10
	// replicationTimeout is how long a leader may wait for its replicas.
	replicationTimeout = 10 * time.Second
	acksFromAll        = -1
	// A broker drops one request when it stops. After this many in a row, their
	// size is the likely cause; the graver conclusion takes more.
	dropsToShrink, dropsToRefuse = 2, 4
)

var errNoAnswer = errors.New("the broker's response leaves the partition out")

// queue is what one call still has to write to a partition.
type queue struct {
	partition stream.Partition
	records   []*stream.Record
	limit     int  // bytes in a batch
	sent      int  // records in the batch in flight
	alone     bool // its batches share no request, since one was found too large
	drops     int  // requests in a row that one broker has dropped
	droppedBy *leader
	err       error // the outcome of the last round
}

// round sends the next batch of each queue, to all leaders at once. It returns
// the queues that are not yet empty, and the gravest of their errors.
func (p *Publisher) round(ctx context.Context, queues []*queue) ([]*queue, error) {
	if err := p.findLeaders(ctx, queues); err != nil {
		return queues, err
	}
	byLeader := map[string][]*queue{}
	for _, q := range queues {
		var addr string
		if addr, q.err = p.lastLayout(q.partition.Topic).meta.Leader(q.partition); q.err == nil {
			byLeader[addr] = append(byLeader[addr], q)
		}
	}
	var wg sync.WaitGroup
	for addr, led := range byLeader {
		to := p.leaderAt(addr)
		for _, r := range pack(led, to.limit()) {
			wg.Go(func() { r.send(ctx, to) })
		}
	}
	wg.Wait()

	var gravest error
	for _, q := range queues {
		if q.err != nil && (gravest == nil || !wire.Retriable(q.err)) {
			gravest = fmt.Errorf("%v: %w", q.partition, q.err)
		}
	}
	return slices.DeleteFunc(queues, func(q *queue) bool { return len(q.records) == 0 }), gravest
}

// produceRequest is a batch from each of some queues that have one leader.
type produceRequest struct {
	queues map[stream.Partition]*queue
	size   int
}

// pack cuts a batch from each queue, and puts them into requests of at most
// limit bytes. A larger record has a request to itself.
func pack(queues []*queue, limit int) (requests []*produceRequest) {
	var open *produceRequest
	for _, q := range queues {
		size, r := q.cut(min(q.limit, limit)), open
		if r == nil || q.alone || r.size+size > limit {
			r = &produceRequest{queues: map[stream.Partition]*queue{}}
			if requests = append(requests, r); !q.alone {
				open = r
			}
		}
		r.queues[q.partition], r.size = q, r.size+size
	}
	return requests
}

// send sets the outcome of each queue.
func (r *produceRequest) send(ctx context.Context, to *leader) {
	res, err := to.produce(ctx, r.encode())
	for _, q := range r.queues {
		if errors.Is(err, wire.ErrDropped) && r.size > minRequestBytes {
			q.err = r.dropped(q, to, err)
		} else {
			q.err, q.drops = cmp.Or(err, errNoAnswer), 0
		}
	}
	if err != nil {
		return
	}
	for _, t := range res.Topics {
		for _, answer := range t.Partitions {
			if q := r.queues[stream.Partition{Topic: t.Topic, Index: answer.Partition}]; q != nil {
				q.err = r.answered(q, answer)
			}
		}
	}
}

func (r *produceRequest) encode() *produce.Request {
	batches := map[string][]produce.RequestPartition{}
	for to, q := range r.queues {
		batches[to.Topic] = append(batches[to.Topic], produce.RequestPartition{
			Partition: to.Index,
			RecordSet: protocol.RecordSet{Records: &recordReader{records: q.records[:q.sent]}},
		})
	}
	req := &produce.Request{Acks: acksFromAll, Timeout: int32(replicationTimeout.Milliseconds())}
	for topic, partitions := range batches {
		req.Topics = append(req.Topics, produce.RequestTopic{Topic: topic, Partitions: partitions})
	}
	return req
}

// dropped is a queue's outcome when the broker hung up on a large request.
func (r *produceRequest) dropped(q *queue, to *leader, err error) error {
	if q.droppedBy != to {
		q.droppedBy, q.drops = to, 0
	}
	q.drops++
	switch oneRecord := len(r.queues) == 1 && q.sent == 1; {
	case oneRecord && q.drops >= dropsToRefuse:
		return q.tooLarge("and broker " + to.addr + " closes the connection on such a request; see its socket.request.max.bytes")
	case !oneRecord && q.drops >= dropsToShrink:
		to.dropped(r.size)
		q.drops = 0
		return nil
	}
	return fmt.Errorf("a request of about %d bytes: %w", r.size, err)
}

// answered applies the broker's answer to a queue's batch.
func (r *produceRequest) answered(q *queue, answer produce.ResponsePartition) error {
	err := wire.Code(answer.ErrorCode)
	tooLarge := errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
	switch {
	case err == nil:
		q.records = q.records[q.sent:]
	case tooLarge && len(r.queues) > 1: // some brokers say this of the whole request
		q.alone = true
	case tooLarge && q.sent > 1:
		q.limit = r.size / 2
	case tooLarge:
		return q.tooLarge("over the topic's max.message.bytes or the broker's limit on a request")
	case answer.ErrorMessage != "":
		return fmt.Errorf("%w: %s", err, answer.ErrorMessage)
	default:
		return err
	}
	return nil
}

// cut chooses the next batch, of at least one record, and returns its size.
func (q *queue) cut(limit int) (size int) {
	q.sent, size = 0, batchOverhead
	for _, r := range q.records {
		n := r.Size() + recordOverhead + headerOverhead*len(r.Headers)
		if q.sent > 0 && size+n > limit {
			break
		}
		size += n
		q.sent++
	}
	return size
}

func (q *queue) tooLarge(why string) error {
	r := q.records[0]
	return wire.Permanent(fmt.Errorf("%w: key %.64q has %d bytes, %s", stream.ErrTooLarge, r.Key, r.Size(), why))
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
