package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

// appendRecord adds a record with so many empty headers.
func appendRecord(records []byte, offset int64, key, value []byte, headers int) []byte {
	head := binary.AppendVarint([]byte{0, 0}, offset)
	head = append(binary.AppendVarint(head, int64(len(key))), key...)
	head = binary.AppendVarint(head, int64(len(value)))
	count := binary.AppendVarint(nil, int64(headers))
	size := binary.AppendVarint(nil, int64(len(head)+len(value)+len(count)+2*headers))
	return slices.Concat(records, size, head, value, count, make([]byte, 2*headers))
}

func batchOf(attributes protocol.Attributes, count int32, packed []byte) Chunk {
	return Chunk{batches: batchHeader{Attributes: attributes, LastDelta: count - 1, Records: count}.before(packed)}
}

func pack(codec protocol.Attributes, records []byte) []byte {
	var packed bytes.Buffer
	w := codec.Compression().Codec().NewWriter(&packed)
	_, _ = w.Write(records)
	_ = w.Close()
	return packed.Bytes()
}

func flatten(deliveries []stream.Batch) (records []stream.Record, unreadable []error) {
	for _, b := range deliveries {
		for _, r := range b.Records {
			records, unreadable = append(records, r), append(unreadable, b.Unreadable[r.Offset])
		}
	}
	return records, unreadable
}

func TestOversizedRecordsAreCutShortInEveryCodec(t *testing.T) {
	key, ordinary := []byte("key"), []byte(`{"seq": 1, "type": "change"}`)
	huge := make([]byte, maxRecord)
	records := appendRecord(nil, 0, key, ordinary, maxHeaders)
	records = appendRecord(records, 1, key, huge, 0)
	records = appendRecord(records, 2, huge, ordinary, 0)
	records = appendRecord(records, 3, key, ordinary, 1<<20)
	records = appendRecord(records, 4, key, ordinary, 1)
	for name, chunk := range map[string]Chunk{
		"none":          batchOf(0, 5, records),
		"gzip":          batchOf(protocol.Gzip, 5, pack(protocol.Gzip, records)),
		"framed snappy": batchOf(protocol.Snappy, 5, pack(protocol.Snappy, records)),
		"bare snappy":   batchOf(protocol.Snappy, 5, s2.EncodeSnappy(nil, records)),
		"lz4":           batchOf(protocol.Lz4, 5, pack(protocol.Lz4, records)),
		"zstd":          batchOf(protocol.Zstd, 5, pack(protocol.Zstd, records)),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		deliveries, next, err := unpack(chunk, 0)
		runtime.ReadMemStats(&after)
		got, unreadable := flatten(deliveries)
		if spent := after.TotalAlloc - before.TotalAlloc; err != nil || next != 5 || len(got) != 5 || spent > 30<<20 {
			t.Fatalf("%s: %d records up to %d in %d bytes: %v", name, len(got), next, spent, err)
		}
		for i, want := range []string{"", "bytes", "bytes", "1048576 headers", ""} {
			r, why := got[i], unreadable[i]
			if (why == nil) != (want == "") || why != nil && !strings.Contains(why.Error(), want) || r.Size() > keptBytes {
				t.Errorf("%s: record %d has %d bytes and %v, want %q", name, i, r.Size(), why, want)
			}
			if i != 2 && !bytes.Equal(r.Key, key) || i != 1 && i != 2 && !bytes.Equal(r.Value, ordinary) {
				t.Errorf("%s: record %d is %.20q: %.40q", name, i, r.Key, r.Value)
			}
		}
	}
}

func TestLargestRecordIsWhole(t *testing.T) {
	deliveries, _, err := unpack(batchOf(0, 1, appendRecord(nil, 0, nil, make([]byte, 16<<20), maxHeaders)), 0)
	if got, unreadable := flatten(deliveries); err != nil || got[0].Size() != 16<<20 || len(got[0].Headers) != maxHeaders || unreadable[0] != nil {
		t.Fatal(err, unreadable)
	}
}

func TestBatchThatAsksForTooMuchMemoryIsUnreadable(t *testing.T) {
	header, err := (&zstd.Header{WindowSize: 4 * maxHistory}).AppendTo(nil)
	if err != nil {
		t.Fatal(err)
	}
	// Its second half copies from every page of the first.
	const pages = maxLivePages + 1
	first := appendRecord(nil, 0, nil, make([]byte, pages*pageBytes), 0)
	block := s2.EncodeSnappy(nil, first)
	_, n := binary.Uvarint(block)
	block = append(binary.AppendUvarint(nil, uint64(len(first)+pages)), block[n:]...)
	for page := range pages {
		block = binary.LittleEndian.AppendUint32(append(block, 3), uint32(len(first)-page*pageBytes))
	}
	for _, chunk := range []Chunk{batchOf(protocol.Zstd, 2, header), batchOf(protocol.Snappy, 2, block)} {
		deliveries, next, err := unpack(chunk, 0)
		got, unreadable := flatten(deliveries)
		if err != nil || next != 2 || len(got) != 2 || got[1].Offset != 1 || !errors.Is(unreadable[0], errHistory) || !errors.Is(unreadable[1], errHistory) {
			t.Errorf("%d records up to %d: %v, %v", len(got), next, unreadable, err)
		}
	}
}

func decodePaged(block []byte) (all []byte, err error) {
	b, err := newPagedBlock(block)
	for err == nil && b.written < b.size {
		var page []byte
		page, err = b.nextPage()
		all = append(all, page...)
	}
	return all, err
}

func FuzzPagedBlock(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 5*pageBytes)
	_, _ = io.ReadFull(random, noise)
	f.Add(s2.EncodeSnappy(nil, slices.Concat(noise, bytes.Repeat([]byte("abc"), pageBytes), noise[pageBytes-30:], noise[:99])))
	f.Add(s2.EncodeSnappy(nil, []byte("one two one two three one two")))
	f.Fuzz(func(t *testing.T, block []byte) {
		if n, err := s2.DecodedLen(block); err != nil || n > 1<<20 {
			t.Skip()
		}
		want, wantErr := s2.Decode(nil, block)
		got, err := decodePaged(block)
		if err == nil && (wantErr != nil || !bytes.Equal(got, want)) {
			t.Fatalf("decoded %d bytes, where the library gives %d and %v", len(got), len(want), wantErr)
		}
		// The library also reads an extension of snappy, but this is the plain form.
		if got, err := decodePaged(s2.EncodeSnappy(nil, want)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("decoded %d bytes of %d: %v", len(got), len(want), err)
		}
	})
}
