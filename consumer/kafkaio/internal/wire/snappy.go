package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

const (
	// Java frames a batch as a header and a series of blocks. Other clients write
	// one bare block, however large.
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = 16
	// maxWholeBlock is the largest block that is decoded in one piece.
	maxWholeBlock = 8 << 20
	pageBytes     = 16 << 10
	maxLivePages  = maxHistory / 2 / pageBytes
)

var snappyReaders = sync.Pool{New: func() any { return new(snappyReader) }}

type snappyReader struct {
	blocks decoder
	framed bool
	large  *pagedBlock // the block being read, if it is one
	buffer []byte
	unread []byte
}

func newSnappyReader(data []byte) *snappyReader {
	r := snappyReaders.Get().(*snappyReader)
	r.blocks.buf, r.framed = data, bytes.HasPrefix(data, []byte(xerialMagic))
	if r.framed {
		r.blocks.take(xerialHeader)
	}
	return r
}

func (r *snappyReader) Close() error {
	*r = snappyReader{buffer: r.buffer}
	snappyReaders.Put(r)
	return nil
}

func (r *snappyReader) Read(b []byte) (n int, err error) {
	for len(r.unread) == 0 {
		if r.unread, err = r.next(); err != nil {
			return 0, err
		}
	}
	n = copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) next() ([]byte, error) {
	if r.large != nil && r.large.written < r.large.size {
		return r.large.nextPage()
	}
	size := int64(len(r.blocks.buf))
	if size == 0 {
		return nil, io.EOF
	}
	if r.framed {
		size = r.blocks.length()
	}
	block := r.blocks.take(size)
	n, err := s2.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case n > maxWholeBlock:
		r.large, err = newPagedBlock(block)
		return nil, err
	}
	r.buffer = slices.Grow(r.buffer[:0], n)
	return s2.Decode(r.buffer[:n], block)
}

// element is a step of a snappy block: length bytes, which are those of literal,
// or else a copy of the output from that far back.
type element struct {
	length, back int
	literal      []byte
}

func cutElement(d *decoder) (e element) {
	number := func(size int) int {
		var b [4]byte
		copy(b[:], d.fixed(int64(size)))
		return int(binary.LittleEndian.Uint32(b[:]))
	}
	tag := number(1)
	switch high := tag >> 2; tag & 3 {
	case 0:
		if high >= 60 {
			high = number(high - 59)
		}
		e.literal = d.take(int64(high) + 1)
		e.length = len(e.literal)
	case 1:
		e.length, e.back = 4+high&7, high>>3<<8|number(1)
	case 2:
		e.length, e.back = 1+high, number(2)
	case 3:
		e.length, e.back = 1+high, number(4)
	}
	return e
}

// pagedBlock decodes a snappy block a page at a time, which no library does. A
// copy may reach back any distance, so a first pass notes how long each page is
// needed, and only those that still are stay in memory.
type pagedBlock struct {
	elements      decoder
	current       element
	size, written int
	lastUse       []int // by page, the last page that copies from it
	pages         [][]byte
	live          []int
}

func newPagedBlock(block []byte) (*pagedBlock, error) {
	d := decoder{buf: block}
	b := &pagedBlock{size: int(d.uvarint())}
	b.elements, b.lastUse = d, make([]int, b.size/pageBytes+1)
	at := 0
	for len(d.buf) > 0 {
		e := cutElement(&d)
		last := at + e.length - 1
		if last >= b.size || e.literal == nil && (e.back <= 0 || e.back > at) {
			return nil, errMalformed
		}
		if e.literal == nil { // a copy is far shorter than a page
			b.lastUse[(at-e.back)/pageBytes], b.lastUse[(last-e.back)/pageBytes] = last/pageBytes, last/pageBytes
		}
		at = last + 1
	}
	if d.err != nil || at != b.size {
		return nil, errMalformed
	}
	b.pages = make([][]byte, len(b.lastUse))
	return b, nil
}

func (b *pagedBlock) nextPage() ([]byte, error) {
	index := b.written / pageBytes
	var page []byte
	b.live = slices.DeleteFunc(b.live, func(old int) bool {
		if b.lastUse[old] < index {
			page, b.pages[old] = b.pages[old], nil
		}
		return b.pages[old] == nil
	})
	if len(b.live) == maxLivePages {
		return nil, errHistory
	}
	if page == nil {
		page = make([]byte, pageBytes)
	}
	page = page[:min(pageBytes, b.size-b.written)]
	b.pages[index], b.live = page, append(b.live, index)
	for free, e := page, &b.current; len(free) > 0; {
		if e.length == 0 {
			*e = cutElement(&b.elements)
		}
		n := min(e.length, len(free))
		if e.literal != nil {
			e.literal = e.literal[copy(free, e.literal):]
		} else {
			for i := range n {
				from := uint(b.written + i - e.back)
				free[i] = b.pages[from/pageBytes][from%pageBytes]
			}
		}
		e.length, b.written, free = e.length-n, b.written+n, free[n:]
	}
	return page, nil
}
