package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

// encodeBatch writes a batch from first to last that holds a record
// with the value at each of the offsets.
func encodeBatch(attributes protocol.Attributes, producer, first, last int64, value []byte, offsets ...int64) []byte {
	var records []byte
	for _, offset := range offsets {
		r := binary.AppendVarint([]byte{0, 0}, offset-first) // after the attributes and the time
		r = binary.AppendVarint(appendBytes(appendBytes(r, []byte("k")), value), 1)
		records = appendBytes(records, appendBytes(appendBytes(r, []byte("seq")), []byte("1")))
	}
	if codec := attributes.Compression().Codec(); codec != nil {
		var packed bytes.Buffer
		w := codec.NewWriter(&packed)
		_, _ = w.Write(records)
		_ = w.Close()
		records = packed.Bytes()
	}
	return batchHeader{First: first, Attributes: attributes, LastDelta: int32(last - first), FirstTime: 1000, MaxTime: 2000,
		Producer: producer, Records: int32(len(offsets))}.before(records)
}

func appendBytes(to, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(to, -1)
	}
	return append(binary.AppendVarint(to, int64(len(b))), b...)
}

// batchHeader is laid out as in Kafka's protocol.
type batchHeader struct {
	First                        int64
	Length, LeaderEpoch          int32
	Magic                        int8
	Checksum                     uint32
	Attributes                   protocol.Attributes
	LastDelta                    int32
	FirstTime, MaxTime, Producer int64
	ProducerEpoch                int16
	FirstSequence, Records       int32
}

func (h batchHeader) before(records []byte) []byte {
	h.Magic = 2
	header, _ := binary.Append(nil, binary.BigEndian, h) // its size is fixed
	return seal(append(header, records...))
}

// seal sets a batch's length and checksum.
func seal(b []byte) []byte {
	if len(b) > 21 {
		binary.BigEndian.PutUint32(b[8:], uint32(len(b)-batchPrefix))
		binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], castagnoli))
	}
	return b
}

func plainBatch(first, last int64, offsets ...int64) []byte {
	return encodeBatch(0, -1, first, last, []byte("v"), offsets...)
}

func upTo(n int64) (offsets []int64) {
	for i := range n {
		offsets = append(offsets, i)
	}
	return offsets
}

func unpack(c Chunk, from stream.Offset) (deliveries []stream.Batch, next stream.Offset, err error) {
	next, err = new(Unpacker).Unpack(c, from, func(b stream.Batch) error {
		deliveries = append(deliveries, b)
		return nil
	})
	return deliveries, next, err
}

func TestUnpack(t *testing.T) {
	inTransaction := func(producer, offset int64) []byte {
		return encodeBatch(protocol.Transactional, producer, offset, offset, nil, offset)
	}
	marker := func(producer, offset int64) []byte {
		return encodeBatch(protocol.Transactional|protocol.Control, producer, offset, offset, nil, offset)
	}
	for name, c := range map[string]struct {
		batches    [][]byte
		aborted    []transaction
		from, next stream.Offset
		want       []stream.Offset
	}{
		"compacted": {
			batches: [][]byte{plainBatch(0, 1, 0, 1), plainBatch(2, 2), plainBatch(3, 3), plainBatch(4, 6, 4), plainBatch(7, 7, 7)},
			want:    []stream.Offset{0, 1, 4, 7}, next: 8},
		"only empty batches":        {batches: [][]byte{plainBatch(0, 4), plainBatch(5, 9)}, next: 10},
		"past a batch's survivors":  {batches: [][]byte{plainBatch(0, 9, 0, 1)}, from: 2, next: 10},
		"from the middle":           {batches: [][]byte{plainBatch(0, 2, 0, 1, 2)}, from: 1, want: []stream.Offset{1, 2}, next: 3},
		"a batch that is cut short": {batches: [][]byte{plainBatch(0, 0, 0), plainBatch(1, 1, 1)[:40]}, want: []stream.Offset{0}, next: 1},
		"interleaved transactions": {
			batches: [][]byte{inTransaction(7, 1), inTransaction(8, 2), marker(7, 3), inTransaction(7, 4), marker(8, 5),
				marker(7, 6), inTransaction(8, 7), marker(8, 8)},
			aborted: []transaction{{8, 7}, {7, 0}}, from: 1, want: []stream.Offset{2, 4}, next: 9},
	} {
		deliveries, next, err := unpack(Chunk{batches: slices.Concat(c.batches...), aborted: c.aborted}, c.from)
		if err != nil || len(deliveries) != 1 {
			t.Fatalf("%s: %d deliveries, %v", name, len(deliveries), err)
		}
		var got []stream.Offset
		for _, r := range deliveries[0].Records {
			got = append(got, r.Offset)
		}
		if !slices.Equal(got, c.want) || next != c.next || deliveries[0].Next != c.next {
			t.Errorf("%s: got %v and next %d, want %v and %d", name, got, next, c.want, c.next)
		}
	}
}

func TestDeliveriesAreSplitWhereTheTermChanges(t *testing.T) {
	inEpoch := func(epoch uint32, b []byte) []byte {
		binary.BigEndian.PutUint32(b[batchPrefix:], epoch)
		return b
	}
	deliveries, _, err := unpack(Chunk{batches: slices.Concat(inEpoch(0, plainBatch(0, 0, 0)), inEpoch(2, plainBatch(1, 1, 1)),
		inEpoch(2, plainBatch(2, 3, 2)), inEpoch(3, plainBatch(4, 4)), inEpoch(5, plainBatch(5, 5, 5)))}, 1)
	var got []string
	for _, b := range deliveries {
		got = append(got, fmt.Sprintf("%d up to %d in %d", len(b.Records), b.Next, b.Term))
	}
	if want := []string{"2 up to 4 in 3", "0 up to 5 in 4", "1 up to 6 in 6"}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestBrokersTimeReplacesTheProducers(t *testing.T) {
	deliveries, _, err := unpack(Chunk{batches: encodeBatch(logAppendTime, -1, 0, 0, nil, 0)}, 0)
	if err != nil || deliveries[0].Records[0].Time.UnixMilli() != 2000 {
		t.Fatal(deliveries, err)
	}
}

func TestUnreadableBatchIsNeverSkipped(t *testing.T) {
	for want, damage := range map[string]func([]byte){
		"checksum":            func(b []byte) { b[len(b)-1]++ },
		"message format 1":    func(b []byte) { b[16] = 1 },
		"unknown compression": func(b []byte) { b[22] = 7; seal(b) },
	} {
		bad := plainBatch(1, 1, 1)
		damage(bad)
		_, next, err := unpack(Chunk{batches: slices.Concat(plainBatch(0, 0, 0), bad, plainBatch(2, 2, 2))}, 0)
		if next != 1 || err == nil || Retriable(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("next is %d after %v; want 1 and %q", next, err, want)
		}
	}
}

func TestCompressedBatchArrivesInPieces(t *testing.T) {
	const records, size = 200, 100 << 10
	for _, codec := range []protocol.Attributes{protocol.Gzip, protocol.Snappy, protocol.Lz4, protocol.Zstd} {
		chunk := Chunk{batches: encodeBatch(codec, -1, 0, records-1, make([]byte, size), upTo(records)...)}
		deliveries, _, err := unpack(chunk, 0)
		total := 0
		for _, b := range deliveries {
			total += len(b.Records)
			if len(b.Records)*size > deliveryBytes+size || b.Next != stream.Offset(total) {
				t.Fatalf("%v: a delivery has %d records and ends at %d", codec, len(b.Records), b.Next)
			}
		}
		if err != nil || total != records {
			t.Fatalf("%v: %d records, %v", codec, total, err)
		}

		full, calls := errors.New("full"), 0
		if _, err := new(Unpacker).Unpack(chunk, 0, func(stream.Batch) error { calls++; return full }); !errors.Is(err, full) || calls != 1 {
			t.Fatalf("%v: %d deliveries after %v", codec, calls, err)
		}
	}
}

func TestRecordsDoNotShareTheResponse(t *testing.T) {
	response := plainBatch(0, 1, 0, 1)
	deliveries, _, err := unpack(Chunk{batches: response}, 0)
	clear(response)
	if r := deliveries[0].Records[1]; err != nil || string(r.Key)+string(r.Value)+string(r.Header("seq")) != "kv1" {
		t.Fatal(r, err)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(plainBatch(0, 4, 0, 3))
	f.Add(encodeBatch(protocol.Gzip, 1, 5, 6, []byte("value"), 5, 6))
	f.Fuzz(func(t *testing.T, data []byte) {
		deliveries, next, _ := unpack(Chunk{batches: seal(bytes.Clone(data))}, 0)
		last := stream.Offset(-1)
		for _, b := range deliveries {
			for _, r := range b.Records {
				if r.Offset <= last || r.Offset >= b.Next || b.Next > next {
					t.Fatalf("offset %d after %d, in a batch up to %d of %d", r.Offset, last, b.Next, next)
				}
				last = r.Offset
			}
		}
	})
}

func FuzzResponses(f *testing.F) {
	f.Add(EncodeAssignment([]stream.Partition{{Topic: "t", Index: 3}}), false)
	f.Fuzz(func(t *testing.T, data []byte, flexible bool) {
		version := int16(fetchByName)
		if flexible {
			version = fetchByID
		}
		meta := decodeMetadata(&decoder{buf: data, flexible: flexible}, metadataWithIDs)
		ends := map[stream.Partition]TermEnd{}
		_ = decodeTermEnds(&decoder{buf: data}, nil, ends)
		chunks, _ := Fetch{Positions: make([]Position, 1)}.decode(&decoder{buf: data, flexible: flexible}, version)
		member, _ := DecodeSubscription(data)
		partitions, _ := DecodeAssignment(data)
		if n := max(len(meta.Topics), len(ends), len(chunks), len(member.Topics), len(member.Owned), len(partitions)); n > len(data) {
			t.Fatalf("%d items from %d bytes", n, len(data))
		}
	})
}

func BenchmarkUnpack(b *testing.B) {
	const records = 4000
	chunk := Chunk{batches: encodeBatch(0, -1, 0, records-1, make([]byte, 200), upTo(records)...)}
	var u Unpacker
	b.ReportAllocs()
	for b.Loop() {
		if next, err := u.Unpack(chunk, 0, func(stream.Batch) error { return nil }); err != nil || next != records {
			b.Fatal(next, err)
		}
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
}
