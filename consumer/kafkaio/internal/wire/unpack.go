package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	// A delivery ends at either limit, so that a well-compressed chunk is never
	// in memory whole.
	deliveryRecords = 2048
	deliveryBytes   = 1 << 20
	// slabBytes is the most that small records share one allocation, and so the
	// most that a record which is kept for long holds on to.
	slabBytes   = 16 << 10
	slabHeaders = 256
	// maxRecord is far above the consumer's own limit, so that an oversized
	// record reaches it and is set aside instead of stopping its partition.
	maxRecord = 128 << 20
	// At most maxNames header names, of up to maxNameBytes, are remembered.
	maxNames     = 256
	maxNameBytes = 128
)

// Unpacker turns chunks into records that share no memory with the response.
// The zero value is ready for use by one goroutine.
type Unpacker struct {
	raw      bytes.Reader
	inflated bufio.Reader
	names    map[string]string

	// The delivery being built:
	out       stream.Batch
	size      int
	bytes     slab[byte]
	headers   slab[stream.Header]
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

type byteReader interface {
	io.Reader
	io.ByteReader
}

func (u *Unpacker) unpackBatch(b *batch) error {
	u.raw.Reset(b.records)
	var r byteReader = &u.raw
	if compression := b.attributes.Compression(); compression != 0 {
		codec := compression.Codec()
		if codec == nil {
			return fmt.Errorf("unknown compression %d", compression)
		}
		inflater := codec.NewReader(r)
		defer inflater.Close()
		u.inflated.Reset(inflater)
		r = &u.inflated
	}
	for left := b.count; left > 0 && u.stopped == nil; left-- {
		u.out.Records = slices.Grow(u.out.Records, min(left, deliveryRecords-len(u.out.Records)))
		if err := u.unpackRecord(b, r); err != nil {
			return err
		}
		if len(u.out.Records) == deliveryRecords || u.size >= deliveryBytes {
			u.flush()
		}
	}
	return u.stopped
}

func (u *Unpacker) unpackRecord(b *batch, r byteReader) error {
	size, err := binary.ReadVarint(r)
	if err != nil {
		return err
	}
	if size < 0 || size > maxRecord {
		return fmt.Errorf("a record has %d bytes, and the limit is %d", size, maxRecord)
	}
	d := decoder{buf: u.bytes.take(int(size), slabBytes)}
	if _, err := io.ReadFull(r, d.buf); err != nil {
		return err
	}
	d.int8() // attributes
	record := stream.Record{
		Partition: u.out.Partition,
		Time:      b.time(d.varint()),
		Offset:    b.first + stream.Offset(d.varint()),
		Key:       d.varBytes(),
		Value:     d.varBytes(),
		Headers:   u.unpackHeaders(&d),
	}
	if d.err != nil || record.Offset > b.last {
		return errMalformed
	}
	if record.Offset >= u.out.Next { // a fetch starts with the whole batch around its offset
		u.out.Records = append(u.out.Records, record)
		u.out.Next = record.Offset + 1
		u.size += int(size)
	}
	return nil
}

func (u *Unpacker) unpackHeaders(d *decoder) []stream.Header {
	n := d.bound(d.varint())
	if n == 0 {
		return nil
	}
	headers := u.headers.take(n, slabHeaders)
	for i := range headers {
		headers[i] = stream.Header{Name: u.intern(d.varBytes()), Value: d.varBytes()}
	}
	return headers
}

func (u *Unpacker) intern(b []byte) string {
	if name, ok := u.names[string(b)]; ok {
		return name
	}
	name := string(b)
	if len(name) <= maxNameBytes {
		if u.names == nil || len(u.names) == maxNames {
			u.names = map[string]string{}
		}
		u.names[name] = name
	}
	return name
}

func (u *Unpacker) flush() {
	if u.out.Next == u.delivered {
		return
	}
	u.delivered = u.out.Next
	u.out.End = max(u.out.End, u.out.Next)
	u.stopped = u.deliver(u.out)
	u.out.Records, u.size = nil, 0
	u.bytes, u.headers = slab[byte]{}, slab[stream.Header]{}
}

// slab cuts small slices out of larger ones. Each new one is no larger than
// all that was taken before, so at most half of the memory is ever spare.
type slab[T any] struct {
	free  []T
	taken int
}

func (s *slab[T]) take(n, limit int) []T {
	if n > len(s.free) {
		s.free = make([]T, max(n, min(s.taken, limit)))
	}
	s.taken += n
	part := s.free[:n:n]
	s.free = s.free[n:]
	return part
}
