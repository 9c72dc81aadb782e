package wire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	batchPrefix   = 12 // the first offset and the length
	logAppendTime = protocol.Attributes(1 << 3)
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is a record batch with its records still encoded.
type batch struct {
	// last stays as it was written when compaction removes records.
	first, last        stream.Offset
	term               stream.Term
	attributes         protocol.Attributes
	firstTime, maxTime int64
	producer           int64
	count              int
	records            []byte
}

// cutBatch takes the first batch off data. It reports false at the end, where
// a broker may leave part of a batch.
func cutBatch(data *[]byte) (b batch, ok bool, err error) {
	if len(*data) < batchPrefix || int64(binary.BigEndian.Uint32((*data)[8:])) > int64(len(*data)-batchPrefix) {
		return b, false, nil
	}
	outer := decoder{buf: *data}
	b.first = stream.Offset(outer.int64())
	d := decoder{buf: outer.bytes()}
	*data = outer.buf

	b.term = termOf(d.int32())
	if format := d.int8(); format != 2 && d.err == nil {
		return b, false, fmt.Errorf("message format %d, from before Kafka 0.11, is not supported", format)
	}
	if sum := uint32(d.int32()); sum != crc32.Checksum(d.buf, castagnoli) {
		return b, false, errors.New("a batch does not match its checksum")
	}
	b.attributes = protocol.Attributes(d.int16())
	b.last = b.first + stream.Offset(d.int32())
	b.firstTime, b.maxTime, b.producer = d.int64(), d.int64(), d.int64()
	d.take(6) // the producer's epoch and sequence
	b.count, b.records = int(d.int32()), d.buf
	if b.first < 0 || b.last < b.first || b.last == math.MaxInt64 || b.count < 0 || stream.Offset(b.count) > b.last-b.first+1 {
		d.fail()
	}
	return b, d.err == nil, d.err
}

func (b *batch) time(delta int64) time.Time {
	ms := b.firstTime + delta
	if b.attributes&logAppendTime != 0 {
		ms = b.maxTime
	}
	if ms < 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// visibility picks out the batches that a reader of committed records sees.
// Brokers send aborted ones too, with a list of where their transactions begin.
type visibility struct {
	ahead    []transaction
	aborting map[int64]bool // by producer
}

func newVisibility(aborted []transaction) visibility {
	if len(aborted) == 0 {
		return visibility{}
	}
	slices.SortFunc(aborted, func(a, b transaction) int { return cmp.Compare(a.first, b.first) })
	return visibility{ahead: aborted, aborting: map[int64]bool{}}
}

// visible must be given every batch, in order.
func (v *visibility) visible(b *batch) bool {
	for len(v.ahead) > 0 && v.ahead[0].first <= b.last {
		v.aborting[v.ahead[0].producer] = true
		v.ahead = v.ahead[1:]
	}
	if b.attributes.Control() { // a marker ends its producer's transaction
		delete(v.aborting, b.producer)
		return false
	}
	return !b.attributes.Transactional() || !v.aborting[b.producer]
}
