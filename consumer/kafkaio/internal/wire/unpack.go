package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	// A delivery ends at either limit, so that a well-compressed chunk is never
	// in memory whole.
	deliveryRecords = 2048
	deliveryBytes   = 1 << 20
)

// Unpacker turns chunks into records that share no memory with the response.
// The zero value is ready for use by one goroutine.
type Unpacker struct {
	raw      bytes.Reader
	inflated bufio.Reader
	records  recordDecoder
	// usual is the size of the last delivery, and the best guess at the next.
	usual int

	// The delivery being built:
	out       stream.Batch
	size      int
	deliver   func(stream.Batch) error
	delivered stream.Offset // where the last delivery ended
	stopped   error         // what deliver returned
}

// Unpack hands deliver the chunk's committed records from an offset on, and
// returns the offset to fetch next. It delivers nothing if that has not moved.
// Every error but deliver's own is permanent.
func (u *Unpacker) Unpack(c Chunk, from stream.Offset, deliver func(stream.Batch) error) (stream.Offset, error) {
	u.out = stream.Batch{Partition: c.Partition, Next: from, End: c.End}
	u.deliver, u.delivered, u.stopped = deliver, from, nil
	err := u.unpackChunk(c)
	if u.stopped == nil {
		u.flush()
	}
	u.raw.Reset(nil)
	if u.stopped == nil && err != nil {
		return u.delivered, Permanent(fmt.Errorf("%v is unreadable at offset %d: %w", c.Partition, u.delivered, err))
	}
	return u.delivered, u.stopped
}

func (u *Unpacker) unpackChunk(c Chunk) error {
	v := newVisibility(c.aborted)
	for {
		b, ok, err := cutBatch(&c.batches)
		if !ok {
			return err
		}
		visible := v.visible(&b)
		if b.last < u.out.Next {
			continue
		}
		if b.term != u.out.Term {
			if u.flush(); u.stopped != nil {
				return u.stopped
			}
			u.out.Term = b.term
		}
		if visible && b.count > 0 {
			if err := u.unpackBatch(&b); err != nil {
				return err
			}
		}
		u.out.Next = b.last + 1
	}
}

func (u *Unpacker) unpackBatch(b *batch) error {
	u.raw.Reset(b.records)
	var r byteReader = &u.raw
	if b.attributes.Compression() != 0 {
		inflater, err := inflate(b.attributes, r, b.records)
		if err != nil {
			return err
		}
		defer inflater.Close()
		u.inflated.Reset(inflater)
		r = &u.inflated
	}
	var p parsed
	var err error
	for left := b.count; left > 0 && u.stopped == nil; left-- {
		if err == nil {
			p, err = u.records.read(b, r)
		}
		if errors.Is(err, errHistory) {
			// The offsets are exact unless compaction has left holes.
			p = parsed{Record: stream.Record{Offset: b.last - stream.Offset(left-1), Time: b.time(0)}, unreadable: fmt.Errorf("record: %w", err)}
		} else if err != nil {
			return err
		}
		if p.Offset >= u.out.Next { // a fetch starts with the whole batch around its offset
			u.out.Records = slices.Grow(u.out.Records, min(max(left, u.usual-len(u.out.Records)), deliveryRecords-len(u.out.Records)))
			u.add(&p)
		}
	}
	return u.stopped
}

func (u *Unpacker) add(p *parsed) {
	p.Partition = u.out.Partition
	u.out.Records, u.out.Next = append(u.out.Records, p.Record), p.Offset+1
	if p.unreadable != nil {
		if u.out.Unreadable == nil {
			u.out.Unreadable = map[stream.Offset]error{}
		}
		u.out.Unreadable[p.Offset] = p.unreadable
	}
	if u.size += p.cost; len(u.out.Records) == deliveryRecords || u.size >= deliveryBytes {
		u.flush()
	}
}

func (u *Unpacker) flush() {
	if u.out.Next == u.delivered {
		return
	}
	u.delivered, u.usual = u.out.Next, len(u.out.Records)
	u.out.End = max(u.out.End, u.out.Next)
	u.stopped = u.deliver(u.out)
	u.out.Records, u.out.Unreadable, u.size = nil, nil, 0
	u.records = recordDecoder{names: u.records.names}
}
