package wire

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("malformed data")

// encoder appends protocol fields. Flexible versions of a message write
// lengths as varints and end each structure with tagged fields.
type encoder struct {
	buf      []byte
	flexible bool
}

func (e *encoder) int8(v int8)   { e.buf = append(e.buf, byte(v)) }
func (e *encoder) int16(v int16) { e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(v)) }
func (e *encoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *encoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }
func (e *encoder) id(v TopicID)  { e.buf = append(e.buf, v[:]...) }

func (e *encoder) count(n int) {
	if e.flexible {
		e.buf = binary.AppendUvarint(e.buf, uint64(n+1))
	} else {
		e.int32(int32(n))
	}
}

func (e *encoder) string(s string) {
	if e.flexible {
		e.count(len(s))
	} else {
		e.int16(int16(len(s)))
	}
	e.buf = append(e.buf, s...)
}

func (e *encoder) tags() {
	if e.flexible {
		e.int8(0)
	}
}

// decoder consumes protocol fields. After its first error it yields zeros.
type decoder struct {
	buf      []byte
	flexible bool
	err      error
}

func (d *decoder) fail() { d.buf, d.err = nil, errMalformed }

// take returns n bytes, or nil if n is -1, the protocol's null.
func (d *decoder) take(n int64) []byte {
	if n == -1 {
		return nil
	}
	if n < 0 || n > int64(len(d.buf)) {
		d.fail()
		return nil
	}
	b := d.buf[:n:n]
	d.buf = d.buf[n:]
	return b
}

var zeros [16]byte

func (d *decoder) fixed(n int64) []byte {
	if b := d.take(n); b != nil {
		return b
	}
	return zeros[:n]
}

func (d *decoder) int8() int8   { return int8(d.fixed(1)[0]) }
func (d *decoder) int16() int16 { return int16(binary.BigEndian.Uint16(d.fixed(2))) }
func (d *decoder) int32() int32 { return int32(binary.BigEndian.Uint32(d.fixed(4))) }
func (d *decoder) int64() int64 { return int64(binary.BigEndian.Uint64(d.fixed(8))) }
func (d *decoder) id() TopicID  { return TopicID(d.fixed(16)) }

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.buf)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.buf = d.buf[n:]
	return v
}

func (d *decoder) varint() int64 {
	v := d.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) length() int64 {
	if d.flexible {
		return int64(d.uvarint()) - 1
	}
	return int64(d.int32())
}

// bound refuses a count of items that the remaining bytes cannot hold.
func (d *decoder) bound(n int64) int {
	if n < -1 || n > int64(len(d.buf)) {
		d.fail()
		return 0
	}
	return int(max(n, 0))
}

// each calls f for every element of an array.
func (d *decoder) each(f func()) {
	for n := d.bound(d.length()); n > 0 && d.err == nil; n-- {
		f()
	}
}

func (d *decoder) bytes() []byte    { return d.take(d.length()) }
func (d *decoder) varBytes() []byte { return d.take(d.varint()) }

func (d *decoder) string() string {
	if d.flexible {
		return string(d.bytes())
	}
	return string(d.take(int64(d.int16())))
}

func (d *decoder) skipInt32s() { d.each(func() { d.int32() }) }

func (d *decoder) tags() {
	if !d.flexible {
		return
	}
	for range d.bound(int64(d.uvarint())) {
		d.uvarint()
		d.take(int64(d.uvarint()))
	}
}
