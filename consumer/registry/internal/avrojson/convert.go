package avrojson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/decode"
)

const (
	// maxFreeItems bounds the array items that take no bytes, such as nulls, of
	// which a few bytes can declare any number.
	maxFreeItems = 1024
	maxPooled    = 64 << 10
)

var (
	errShort   = errors.New("the Avro data is cut short")
	errTooLong = fmt.Errorf("as JSON it is past the limit of %d MiB", decode.MaxRecord>>20)
	errTooDeep = fmt.Errorf("it is nested past the limit of %d levels", decode.MaxDepth)
)

// converter moves one datum from in to out. After its first fault it reads
// only zeros, so callers need check err only to end a loop.
type converter struct {
	in, out   []byte
	freeItems int
	err       error
}

var converters = sync.Pool{New: func() any { return new(converter) }}

// JSON converts one datum, which must be all of data.
func (s *Schema) JSON(data []byte) ([]byte, error) {
	if s.root.kind == blob {
		return s.root.bytes(nil, data) // Confluent's serializers give a lone "bytes" no length
	}
	c := converters.Get().(*converter)
	defer c.release()
	c.in = data
	switch c.value(s.root, 0); {
	case c.err != nil:
		return nil, c.err
	case len(c.out) > decode.MaxRecord:
		return nil, errTooLong
	case len(c.in) > 0:
		return nil, fmt.Errorf("%d bytes follow the Avro data, so another schema wrote it", len(c.in))
	}
	return bytes.Clone(c.out), nil
}

func (c *converter) release() {
	if *c = (converter{out: c.out[:0]}); cap(c.out) <= maxPooled {
		converters.Put(c)
	}
}

func (c *converter) fail(err error) {
	if c.in = nil; c.err == nil {
		c.err = err
	}
}

func (c *converter) value(n *node, depth int) {
	switch n.kind {
	case null:
		c.out = append(c.out, "null"...)
	case boolean:
		if b := c.take(1); len(b) == 1 && b[0] <= 1 {
			c.out = strconv.AppendBool(c.out, b[0] == 1)
		} else {
			c.fail(errors.New("a boolean is neither 0 nor 1"))
		}
	case integer:
		c.out = n.number(c.out, c.long())
	case float:
		if b := c.take(4); c.err == nil {
			c.out = appendFloat(c.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case double:
		if b := c.take(8); c.err == nil {
			c.out = appendFloat(c.out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case text:
		c.text()
	case blob:
		c.bytes(n, c.take(c.long()))
	case fixed:
		c.bytes(n, c.take(int64(n.size)))
	case enum:
		if i := c.index(len(n.labels)); c.err == nil {
			c.out = append(c.out, n.labels[i]...)
		}
	case union:
		if i := c.index(len(n.children)); c.err == nil {
			c.value(n.children[i], depth)
		}
	case record:
		c.out = append(c.out, '{')
		for i := 0; i < len(n.children) && c.within(depth); i++ {
			c.out = append(c.out, n.labels[i]...)
			c.value(n.children[i], depth+1)
		}
		c.close('}', depth)
	case array:
		c.out = append(c.out, '[')
		c.items(n, depth)
		c.close(']', depth)
	case mapping:
		c.out = append(c.out, '{')
		c.items(n, depth)
		c.close('}', depth)
	}
}

// within reports whether a container at that depth may go on.
func (c *converter) within(depth int) bool {
	if depth >= decode.MaxDepth {
		c.fail(errTooDeep)
	} else if len(c.out) > decode.MaxRecord {
		c.fail(errTooLong)
	}
	return c.err == nil
}

func (c *converter) close(bracket byte, depth int) {
	if c.within(depth) {
		c.out = append(c.out, bracket)
	}
}

// items reads blocks, each of which starts with its count, up to an empty one.
func (c *converter) items(n *node, depth int) {
	for first, count := true, c.blockCount(); count > 0 && c.within(depth); first = false {
		if !first {
			c.out = append(c.out, ',')
		}
		before := len(c.in)
		if n.kind == mapping {
			c.text()
			c.out = append(c.out, ':')
		}
		if c.value(n.children[0], depth+1); len(c.in) == before {
			if c.freeItems++; c.freeItems > maxFreeItems {
				c.fail(fmt.Errorf("it has more than %d array items that hold nothing", maxFreeItems))
			}
		}
		if count--; count == 0 {
			count = c.blockCount()
		}
	}
}

func (c *converter) blockCount() uint64 {
	count := c.long()
	if count < 0 {
		c.long() // the block's size
		return -uint64(count)
	}
	return uint64(count)
}

func (c *converter) long() int64 {
	if len(c.in) > 0 && c.in[0] < 0x80 { // most counts, lengths and choices
		b := int64(c.in[0])
		c.in = c.in[1:]
		return b>>1 ^ -(b & 1)
	}
	n, size := binary.Varint(c.in)
	switch {
	case size == 0:
		c.fail(errShort)
	case size < 0:
		c.fail(errors.New("an integer has more than 64 bits"))
	default:
		c.in = c.in[size:]
	}
	return n
}

func (c *converter) index(choices int) int64 {
	i := c.long()
	if i < 0 || i >= int64(choices) {
		c.fail(fmt.Errorf("an enum or union of %d has no choice %d", choices, i))
	}
	return i
}

func (c *converter) take(size int64) (b []byte) {
	if size < 0 || size > int64(len(c.in)) {
		c.fail(errShort)
		return nil
	}
	b, c.in = c.in[:size], c.in[size:]
	return b
}

func (c *converter) text() {
	b := c.take(c.long())
	if !utf8.Valid(b) {
		c.fail(errors.New("a string is not UTF-8"))
	}
	c.out = appendString(c.out, b)
}

func (c *converter) bytes(n *node, b []byte) {
	if c.err == nil {
		c.out, c.err = n.bytes(c.out, b)
	}
}
