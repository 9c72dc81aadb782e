package wire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

// termEndsVersion is the first that a consumer is allowed to send.
const termEndsVersion = 3

// TermEnd is the offset after the last record of a leader's term.
type TermEnd struct {
	Term stream.Term
	End  stream.Offset
}

func termOf(epoch int32) stream.Term { return stream.Term(max(epoch+1, 0)) }

// Epoch returns a term as the protocol writes it.
func Epoch(t stream.Term) int32 { return int32(t) - 1 }

// TermEnds finds, in each partition's log, the last term that is no later than
// the given one. A term that is still open, or that nobody can tell about, has
// no end. With an error it still returns those that it found.
func (c *Client) TermEnds(ctx context.Context, m *Metadata, terms map[stream.Partition]stream.Term) (map[stream.Partition]TermEnd, error) {
	found := make(map[stream.Partition]TermEnd, len(terms))
	var over []stream.Partition
	var stale error
	for p, term := range terms {
		switch current := m.Term(p); {
		case term == 0 || current == 0 || term == current:
			found[p] = TermEnd{Term: term, End: math.MaxInt64}
		case term > current:
			stale = fmt.Errorf("%v: leader epoch %d has been read, and the cluster reports %d: %w", p, Epoch(term), Epoch(current), kafka.UnknownLeaderEpoch)
		default:
			over = append(over, p)
		}
	}
	ends, err := askLeaders(m, over, func(leader string, led []stream.Partition, ends map[stream.Partition]TermEnd) (refused error) {
		err := c.use(ctx, leader, func(cn *conn) error {
			e := cn.begin(protocol.OffsetForLeaderEpoch, termEndsVersion, false)
			encodeTermEnds(e, m, led, terms)
			d, err := cn.finish(e, new([]byte), 0)
			if err != nil {
				return err
			}
			refused = decodeTermEnds(d, terms, ends)
			return d.err
		})
		if err != nil {
			clear(ends)
			return err
		}
		return refused
	})
	maps.Copy(found, ends)
	return found, errors.Join(err, stale)
}

func encodeTermEnds(e *encoder, m *Metadata, partitions []stream.Partition, terms map[stream.Partition]stream.Term) {
	e.int32(-1) // not a replica
	encodePartitions(e, partitions, func(p stream.Partition) {
		e.int32(Epoch(m.Term(p)))
		e.int32(Epoch(terms[p]))
	})
}

func decodeTermEnds(d *decoder, terms map[stream.Partition]stream.Term, ends map[stream.Partition]TermEnd) (refused error) {
	d.int32() // throttle time
	d.each(func() {
		topic := d.string()
		d.each(func() {
			err := Code(d.int16())
			p := stream.Partition{Topic: topic, Index: d.int32()}
			switch end := (TermEnd{Term: termOf(d.int32()), End: stream.Offset(d.int64())}); {
			case err != nil:
				refused = fmt.Errorf("%v: %w", p, err)
			case end.Term == 0 || end.End < 0: // the log keeps no account of its terms
				ends[p] = TermEnd{Term: terms[p], End: math.MaxInt64}
			default:
				ends[p] = end
			}
		})
	})
	return refused
}

// NextBatches finds the first offset of the batch that a fetch from each offset
// begins with, or -1 if it brings none. With an error it still returns those that it found.
func (c *Client) NextBatches(ctx context.Context, m *Metadata, from map[stream.Partition]stream.Offset) (map[stream.Partition]stream.Offset, error) {
	return askLeaders(m, slices.Collect(maps.Keys(from)), func(leader string, led []stream.Partition, next map[stream.Partition]stream.Offset) (refused error) {
		for _, p := range led { // only a request's first partition is sure of a whole batch
			at := Position{Partition: p, TopicID: m.Topics[p.Topic].ID, Offset: from[p], Term: m.Term(p)}
			chunks, err := c.Fetch(ctx, leader, Fetch{Positions: []Position{at}, MaxBytes: 1, PartitionBytes: 1, Buffer: new([]byte)})
			if err != nil {
				return err
			}
			var chunk Chunk // a broker that throttles sends none
			if len(chunks) > 0 {
				chunk = chunks[0]
			}
			if chunk.Err != nil && Retriable(chunk.Err) {
				refused = fmt.Errorf("%v: %w", p, chunk.Err)
			} else if b, ok, _ := cutBatch(&chunk.batches); ok { // whoever reads on reports other errors
				next[p] = b.first
			} else {
				next[p] = -1
			}
		}
		return refused
	})
}
