package kafkaio_test

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

func TestOnlyCommittedRecordsAreDelivered(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1)
		bulk := strings.Repeat(".", 200) // enough to be worth compressing
		var want []string
		var client *kgo.Client
		transact := func(end kgo.TransactionEndTry, value string) {
			check(t, client.BeginTransaction())
			r.send(client, 0, value+bulk)
			r.produce(0, "B outside")
			check(t, client.EndTransaction(t.Context(), end))
			if end == kgo.TryCommit {
				want = append(want, value+bulk)
			}
			want = append(want, "B outside")
		}
		for _, codec := range codecs {
			client = r.client(kgo.TransactionalID(testenv.UniqueName("tx")), kgo.ProducerBatchCompression(codec))
			transact(kgo.TryCommit, "A1")
			transact(kgo.TryAbort, "A2 aborted")
			transact(kgo.TryCommit, "A2")
		}
		s := r.start(nil)
		const end = 5 * 3 * 3 // the last offset holds a marker
		s.awaitCaughtUp(r.partition(0), end)
		s.want(want...)
		r.awaitGroupOffset(0, end)

		check(t, client.BeginTransaction())
		r.send(client, 0, "A3 open")
		r.produce(0, "B behind it")
		ends, err := r.source().Ends(t.Context(), []string{r.topic})
		if err != nil || ends[r.partition(0)] != end+2 {
			t.Fatalf("Ends = %v, %v; want %d", ends, err, end+2)
		}
		check(t, client.EndTransaction(t.Context(), kgo.TryAbort))
		s.want(append(want, "B behind it")...)
	})
}

func TestRecordsSurviveTheRoundTrip(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		p, at := r.withTopic(1).partition(0), time.UnixMilli(time.Now().UnixMilli())
		want := []stream.Record{
			{Key: []byte("tombstone")},
			{Key: []byte("empty"), Value: []byte{}},
			{Key: []byte{0, 0xff}, Value: []byte{0}, Headers: []stream.Header{
				{Name: "a", Value: []byte("1")}, {Name: "a"}, {Name: "", Value: []byte{}}}},
			{Key: nil, Value: []byte("null key")},
			{Key: []byte{}, Value: []byte("empty key")},
		}
		for i := range want {
			want[i].Partition, want[i].Offset, want[i].Time = p, stream.Offset(i), at.Add(-time.Duration(i)*time.Second)
		}
		check(t, r.publisher().Publish(t.Context(), want[:3]...))
		for _, w := range want[3:] {
			check(t, r.client().ProduceSync(t.Context(), &kgo.Record{Key: w.Key, Value: w.Value, Timestamp: w.Time}).FirstErr())
		}
		if got := r.start(nil).take(len(want)); !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %#v\nwant %#v", got, want)
		}
	})
}

func TestCompactedLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, guardedKafka(t).Broker)
	r.withTopic(1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	// The cleaner keeps each idempotent producer's last batch, emptied.
	// Each record's time starts a new segment, and the newest is never cleaned.
	start := time.Now().Add(-time.Minute)
	for i, key := range "ABCCCDDDE" {
		record := kgo.KeyStringRecord(string(key), fmt.Sprint(string(key), i))
		record.Timestamp = start.Add(time.Duration(i) * time.Second)
		check(t, r.client().ProduceSync(t.Context(), record).FirstErr())
	}
	poll(t, "compaction", func() bool {
		r.cfg.Group = testenv.UniqueName("group")
		s := r.start(nil)
		defer s.stop()
		s.awaitCaughtUp(r.partition(0), 9)
		return fmt.Sprint(values(s.take(0))) == "[A0 B1 C4 D7 E8]"
	})
	r.awaitGroupOffset(0, 9)
}

func kcat(t *testing.T, r *rig, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "kcat"),
		append([]string{"-P", "-b", r.Addr, "-t", r.topic, "-K", ":"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("kcat: %v\n%s", err, out)
	}
}

func javaProducer(t *testing.T, r *rig, input string, args ...string) {
	t.Helper()
	_, err := r.Tool(t.Context(), input, "console-producer", append([]string{"--topic", r.topic,
		"--reader-property", "parse.key=true", "--reader-property", "key.separator=:"}, args...)...)
	check(t, err)
}

// Each key is written by another client and by the publisher, and must arrive
// intact on one partition.
func TestOtherClientsRecordsAndPartitioners(t *testing.T) {
	t.Parallel()
	const keys = 200
	value := strings.Repeat("compressible ", 20)
	var input strings.Builder
	for i := range keys {
		fmt.Fprintf(&input, "ключ-%d:%s\n", i*i, value)
	}
	for partitioner, write := range map[string]func(*testing.T, *rig) int{
		"java": func(t *testing.T, r *rig) int {
			javaProducer(t, r, input.String(), "--compression-codec", "snappy") // framed, unlike the others'
			return 1
		},
		"librdkafka": func(t *testing.T, r *rig) int {
			for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
				kcat(t, r, input.String(), "-X", "compression.codec="+codec)
			}
			return 4
		},
		"sarama": func(t *testing.T, r *rig) int {
			client := r.client(kgo.RecordPartitioner(kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(fnv32a))))
			for line := range strings.Lines(input.String()) {
				key, _, _ := strings.Cut(line, ":")
				client.Produce(t.Context(), kgo.KeyStringRecord(key, value), nil)
			}
			check(t, client.Flush(t.Context()))
			return 1
		},
	} {
		t.Run(partitioner, func(t *testing.T) {
			t.Parallel()
			r := realRig(t).withTopic(7)
			r.cfg.Partitioner = partitioner
			copies := write(t, r) + 1
			var records []stream.Record
			for i := range keys {
				records = append(records, r.record(fmt.Sprint("ключ-", i*i), value))
			}
			check(t, r.publisher().Publish(t.Context(), records...))
			where := map[string]stream.Partition{}
			for _, got := range r.start(nil).take(keys * copies) {
				if p, seen := where[string(got.Key)]; seen && p != got.Partition || string(got.Value) != value {
					t.Fatalf("%s is on %v and on %v, with value %q", got.Key, p, got.Partition, got.Value)
				}
				where[string(got.Key)] = got.Partition
			}
			if len(where) != keys {
				t.Fatalf("%d keys, want %d", len(where), keys)
			}
		})
	}
}

func fnv32a(b []byte) uint32 {
	h := fnv.New32a()
	_, _ = h.Write(b)
	return h.Sum32()
}

func TestLargestRecordIsNotStarvedByABacklog(t *testing.T) {
	t.Parallel()
	r := realRig(t).withTopic(2, "max.message.bytes=17000000")
	const backlog = 24
	big := make([]byte, maxRecordBytes-1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(big)
	// The key "a" hashes to partition 0, and "d" to partition 1.
	records := []stream.Record{r.record("d", string(big))}
	for range backlog {
		records = append(records, r.record("a", string(big[:900<<10])))
	}
	check(t, r.publisher().Publish(t.Context(), records...))
	for i, got := range r.start(nil).take(backlog + 1) {
		if string(got.Key) == "d" && (got.Partition.Index != 1 || i > 1 || !bytes.Equal(got.Value, big)) {
			t.Fatalf("the large record came as number %d, on %v, with %d bytes", i, got.Partition, len(got.Value))
		}
	}
}

func TestFetchesShareOneBudget(t *testing.T) {
	t.Parallel()
	const brokers = 8
	r := fakeRig(t, kfake.NumBrokers(brokers)).withTopic(200)
	for i := range int32(brokers) {
		check(t, r.fake.MoveTopicPartition(r.topic, i, i))
	}
	asked := make(chan int32, 1)
	r.fake.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case asked <- req.(*kmsg.FetchRequest).MaxBytes:
		default:
		}
		return nil, nil, false
	})
	r.start(nil)
	if limit := <-asked; limit*brokers > 32<<20 {
		t.Fatalf("each of %d brokers is asked for %d bytes", brokers, limit)
	}
}

func TestOlderBrokers(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"2.1": kversion.V2_1_0(), "2.4": kversion.V2_4_0(), "2.8": kversion.V2_8_0()} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, kfake.MaxVersions(versions)).withTopic(1)
			check(t, r.publisher().Publish(t.Context(), r.record("A", "A1")))
			r.start(nil).want("A1")
			r.awaitGroupOffset(0, 1)
		})
	}
}
