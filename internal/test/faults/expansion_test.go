package faults

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/test/testenv"
)

// appendEvent adds a record, whose value is padded and which has empty headers.
func appendEvent(records []byte, offset int64, event string, padding, headers int) []byte {
	r := record(event)
	head := binary.AppendVarint([]byte{0, 0}, offset)
	head = append(binary.AppendVarint(head, int64(len(r.Key))), r.Key...)
	head = append(binary.AppendVarint(head, int64(len(r.Value)+padding)), r.Value...)
	count := binary.AppendVarint(nil, int64(headers))
	records = append(binary.AppendVarint(records, int64(len(head)+padding+len(count)+2*headers)), head...)
	records = append(append(records, make([]byte, padding)...), count...)
	return append(records, make([]byte, 2*headers)...)
}

// sendBatch writes encoded records to partition 0 as one zstd batch.
func (k *topic) sendBatch(count int32, records []byte) {
	k.t.Helper()
	packed := zstd.EncodeTo(nil, records)
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{Length: int32(49 + len(packed)), Magic: 2, Attributes: int16(compress.Zstd), LastOffsetDelta: count - 1,
		FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, NumRecords: count, Records: packed}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	meta, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &k.name}}}).RequestWith(k.t.Context(), k.client)
	check(k.t, err)
	res, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{Topic: k.name,
		TopicID: meta.Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}}).RequestWith(k.t.Context(), k.client)
	check(k.t, err)
	check(k.t, kerr.ErrorForCode(res.Topics[0].Partitions[0].ErrorCode))
}

func TestRecordThatExpandsHugelyIsSetAsideWithin256MiB(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads the peak memory from /proc")
	}
	w := newWorld(t)
	k := w.onKafka(1)
	records := make([]byte, 0, 141e6)
	k.sendBatch(2, appendEvent(appendEvent(records, 0, "C1", 140e6, 0), 1, "B1", 0, 0))
	k.sendBatch(2, appendEvent(appendEvent(records, 0, "C1", 0, 60e6), 1, "B2", 0, 0))

	self, err := os.Executable()
	check(t, err)
	child, err := testenv.StartProcess(testenv.Spec{Name: "consumer", Path: self,
		Env: []string{childEnv + "=" + strings.Join([]string{w.url, k.Addr, k.group, k.name}, " ")}})
	testenv.Own(t, child, err)
	w.applied("B", "1 2")
	k.awaitCommitted(4)
	w.applied("C", "")
	w.want(2, "SELECT count(*) FROM inorder_malformed")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", child.PID()))
	check(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	if _, err := fmt.Sscan(line, &peak); err != nil || peak > 256<<10 {
		t.Errorf("the consumer took %d KiB: %v", peak, err)
	}
	t.Logf("the consumer took %d MiB", peak>>10)
}
