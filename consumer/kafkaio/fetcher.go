package kafkaio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

const (
	// fetchBudget bounds the responses held at once, across all brokers, except
	// that each may hold one batch of any size.
	fetchBudget       = 32 << 20
	maxFetchBytes     = 8 << 20
	maxPartitionBytes = 1 << 20
	// fetchWait delays nothing: a broker answers as soon as any partition in the
	// request has a record.
	fetchWait = 500 * time.Millisecond
)

var errLeftOut = errors.New("the leader's answer leaves the partition out")

// fetcher reads from one broker. It delivers a response before it asks for the
// next, so a full sink stops it.
type fetcher struct {
	reader   *reader
	broker   string
	sink     func(context.Context, stream.Batch) error
	buffer   []byte
	unpacker wire.Unpacker
	trouble  backoff                       // with the broker
	troubles map[stream.Partition]*backoff // with single partitions
}

// run fetches until the broker leads nothing, ctx ends or someone must act.
func (f *fetcher) run(ctx context.Context) error {
	f.troubles = map[stream.Partition]*backoff{}
	for ctx.Err() == nil {
		cursors, meta, share := f.reader.borrow(f.broker)
		if share == 0 {
			return nil
		}
		if len(cursors) == 0 {
			delay.For(ctx, minPause)
			continue
		}
		var pause time.Duration
		ready, err := f.verified(ctx, cursors, meta)
		if len(ready) > 0 {
			pause, err = f.fetchOnce(ctx, ready, share)
		}
		if err != nil {
			return err // the cursors stay borrowed: how much the sink took is unknown
		}
		f.reader.change(func() {
			for _, c := range cursors {
				c.borrowed = false
			}
		})
		if cap(f.buffer) > share+share/4 {
			f.buffer = nil // it grew for one large batch
		}
		if pause > 0 {
			delay.For(ctx, pause)
		}
	}
	return nil
}

// verified returns the cursors whose trails the leader's log is known to hold.
// Fetches name that leader's term, so a broker refuses them once it is over.
func (f *fetcher) verified(ctx context.Context, cursors []*cursor, meta *wire.Metadata) (ready []*cursor, err error) {
	doubted := map[stream.Partition]trail{}
	for _, c := range cursors {
		if c.Term != meta.Term(c.Partition) {
			doubted[c.Partition] = c.trail
		}
	}
	if len(doubted) == 0 {
		return cursors, nil
	}
	held, unanswered := verify(ctx, f.reader.client, meta, doubted)
	for _, c := range cursors {
		switch t := held[c.Partition]; {
		case doubted[c.Partition] == nil:
			ready = append(ready, c)
		case t == nil:
			if err := f.refused(ctx, c, cmp.Or(unanswered, errLeftOut)); err != nil {
				return nil, err
			}
		case t.end() < c.Offset:
			return nil, errReassign
		default:
			f.reader.change(func() { c.Term = meta.Term(c.Partition) })
			ready = append(ready, c)
		}
	}
	return ready, nil
}

// fetchOnce makes one request and delivers the response. If the broker is in trouble
// it returns how long to pause.
func (f *fetcher) fetchOnce(ctx context.Context, cursors []*cursor, share int) (time.Duration, error) {
	req := wire.Fetch{MaxBytes: share, PartitionBytes: maxPartitionBytes, Wait: fetchWait, Buffer: &f.buffer,
		Positions: make([]wire.Position, len(cursors))}
	asked := make(map[stream.Partition]*cursor, len(cursors))
	for i, c := range cursors {
		req.Positions[i], asked[c.Partition] = c.Position, c
		if c.end == none {
			req.Wait = 0 // the sink is waiting to learn the lag
		}
	}
	chunks, err := f.reader.client.Fetch(ctx, f.broker, req)
	if err != nil {
		if !wire.Retriable(err) || ctx.Err() != nil {
			return 0, fmt.Errorf("fetch: %w", err)
		}
		signal(f.reader.lost)
		return f.trouble.failed("fetch", err), nil
	}
	f.trouble.succeeded("fetch")
	for _, chunk := range chunks {
		switch c := asked[chunk.Partition]; {
		case c == nil:
		case chunk.Err != nil:
			err = f.refused(ctx, c, chunk.Err)
		default:
			err = f.deliver(ctx, c, chunk)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (f *fetcher) deliver(ctx context.Context, c *cursor, chunk wire.Chunk) error {
	if trouble := f.troubles[c.Partition]; trouble != nil {
		trouble.succeeded("read " + c.Partition.String())
		delete(f.troubles, c.Partition)
	}
	deliver := func(b stream.Batch) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.reader.change(func() { c.trail = c.trail.extend(b.Next, b.Term) })
		return f.sink(ctx, b)
	}
	next, err := f.unpacker.Unpack(chunk, c.Offset, deliver)
	end := max(chunk.End, next)
	if err != nil || next == c.Offset && end == c.end {
		return err
	}
	if next == c.Offset {
		err = deliver(stream.Batch{Partition: c.Partition, Next: next, End: end, Term: c.trail.term()})
	}
	f.reader.change(func() {
		if next > c.Offset {
			c.served = time.Now()
		}
		c.Offset, c.end = next, end
	})
	return err
}

// refused rests a partition that the broker would not serve, unless someone
// must act.
func (f *fetcher) refused(ctx context.Context, c *cursor, err error) error {
	if errors.Is(err, kafka.OffsetOutOfRange) {
		if err := f.reader.checkRange(ctx, c.Partition.Topic); err != nil {
			return err
		}
	} else if !wire.Retriable(err) {
		return fmt.Errorf("read %v: %w", c.Partition, err)
	}
	if f.troubles[c.Partition] == nil {
		f.troubles[c.Partition] = new(backoff)
	}
	pause := f.troubles[c.Partition].failed("read "+c.Partition.String(), err)
	f.reader.change(func() { c.notUntil = time.Now().Add(pause) })
	signal(f.reader.lost)
	return nil
}
