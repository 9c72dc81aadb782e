package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"unsafe"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	// maxRecord is the consumer's own limit of 16 MiB, and room for the encoding.
	maxRecord  = 17 << 20
	maxHeaders = 10_000
	// keptBytes is the most that is kept of a record over either limit.
	keptBytes   = 64 << 10
	headerBytes = int(unsafe.Sizeof(stream.Header{}))
	// slabBytes is the most that small records share one allocation, and so the
	// most that a record which is kept for long holds on to.
	slabBytes   = 16 << 10
	slabHeaders = 256
	// At most maxNames header names, of up to maxNameBytes, are remembered.
	maxNames     = 256
	maxNameBytes = 128
)

type byteReader interface {
	io.Reader
	io.ByteReader
}

// recordDecoder decodes records into memory of their own.
type recordDecoder struct {
	names   map[string]string
	bytes   slab[byte]
	headers slab[stream.Header]
}

// parsed is a record, what reading it took, and why it is cut short, if it is.
type parsed struct {
	stream.Record
	cost       int
	unreadable error
}

func (rr *recordDecoder) read(b *batch, r byteReader) (p parsed, err error) {
	size, err := binary.ReadVarint(r)
	if err != nil {
		return p, err
	}
	if size < 0 || size != int64(int32(size)) {
		return p, errMalformed
	}
	kept := int(size)
	if p.cost = kept; kept > maxRecord {
		kept, p.unreadable = keptBytes, fmt.Errorf("record: it has %d bytes, and the limit is 16 MiB", size)
	}
	d := decoder{buf: rr.bytes.take(kept, slabBytes)}
	if _, err := io.ReadFull(r, d.buf); err != nil {
		return p, err
	}
	d.int8() // attributes
	p.Time, p.Offset = b.time(d.varint()), b.first+stream.Offset(d.varint())
	if p.unreadable != nil {
		p.Key, p.Value = d.whatIsLeft(), d.whatIsLeft()
		_, err = io.CopyN(io.Discard, r, size-keptBytes)
	} else {
		p.Key, p.Value = d.varBytes(), d.varBytes()
		rr.readHeaders(&d, &p)
	}
	if d.err != nil || p.Offset > b.last {
		return p, errMalformed
	}
	return p, err
}

// whatIsLeft is varBytes for data that may have been cut off.
func (d *decoder) whatIsLeft() []byte {
	n, size := binary.Varint(d.buf)
	if size <= 0 {
		return nil
	}
	d.take(int64(size))
	return d.take(min(n, int64(len(d.buf))))
}

func (rr *recordDecoder) readHeaders(d *decoder, p *parsed) {
	switch n := d.bound(d.varint()); {
	case n > maxHeaders:
		p.unreadable = fmt.Errorf("record: it has %d headers, and the limit is %d", n, maxHeaders)
		p.Key = bytes.Clone(p.Key[:min(len(p.Key), keptBytes)])
		p.Value = bytes.Clone(p.Value[:min(len(p.Value), keptBytes-len(p.Key))])
	case n > 0:
		p.Headers, p.cost = rr.headers.take(n, slabHeaders), p.cost+n*headerBytes
		for i := range p.Headers {
			p.Headers[i] = stream.Header{Name: rr.intern(d.varBytes()), Value: d.varBytes()}
		}
	}
}

func (rr *recordDecoder) intern(b []byte) string {
	if name, ok := rr.names[string(b)]; ok {
		return name
	}
	name := string(b)
	if len(name) <= maxNameBytes {
		if rr.names == nil || len(rr.names) == maxNames {
			rr.names = map[string]string{}
		}
		rr.names[name] = name
	}
	return name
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
