package kafkaio_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
)

// stuck is how long a test waits for something that is going to happen.
const stuck = time.Minute

// maxRecordBytes is the documented limit.
const maxRecordBytes = 16 << 20

func TestMain(m *testing.M) {
	// These tests mostly wait for brokers' timers, not for a CPU.
	_ = flag.Set("test.parallel", "8")
	testenv.Main(m)
}

var check = testenv.Check

// rig is a topic and a group on some broker.
type rig struct {
	t testing.TB
	testenv.Broker
	fake  *fakekafka.Cluster // nil on Apache Kafka
	cfg   config.Kafka
	topic string
}

func newRig(t testing.TB, b testenv.Broker) *rig {
	return &rig{t: t, Broker: b, cfg: config.Kafka{Brokers: []string{b.Addr}, Group: testenv.UniqueName("group")}}
}

func fakeRig(t testing.TB, options ...kfake.Opt) *rig {
	fake, err := fakekafka.StartWith(options...)
	check(t, err)
	t.Cleanup(fake.Close)
	r := newRig(t, testenv.Broker{Addr: fake.Addr})
	r.fake = fake
	return r
}

func realRig(t testing.TB) *rig { return newRig(t, testenv.KafkaBroker(t)) }

func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("kfake", func(t *testing.T) { t.Parallel(); test(t, fakeRig(t)) })
	t.Run("kafka", func(t *testing.T) { t.Parallel(); test(t, realRig(t)) })
}

func (r *rig) withTopic(partitions int, settings ...string) *rig {
	if r.fake == nil {
		r.topic = r.Topic(r.t, partitions, settings...)
		return r
	}
	configs := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = value
	}
	r.topic = testenv.UniqueName("topic")
	check(r.t, r.fake.CreateTopic(r.topic, int32(partitions), configs))
	return r
}

func (r *rig) partition(index int32) stream.Partition {
	return stream.Partition{Topic: r.topic, Index: index}
}

// client is an independent implementation to check against.
func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(r.Addr), kgo.DefaultProduceTopic(r.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableClientMetrics()}, options...)...)
	check(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// send writes a batch for each value, whose first letter is its key.
func (r *rig) send(client *kgo.Client, partition int32, values ...string) {
	r.t.Helper()
	for _, v := range values {
		check(r.t, client.ProduceSync(r.t.Context(), &kgo.Record{Partition: partition, Key: []byte(v[:1]), Value: []byte(v)}).FirstErr())
	}
}

func (r *rig) produce(partition int32, values ...string) {
	r.t.Helper()
	client := r.client()
	defer client.Close()
	r.send(client, partition, values...)
}

func (r *rig) source() *kafkaio.Source {
	source, err := kafkaio.NewSource(r.cfg)
	check(r.t, err)
	return source
}

func (r *rig) publisher() *kafkaio.Publisher {
	p, err := kafkaio.NewPublisher(r.cfg)
	check(r.t, err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

func (r *rig) record(key, value string) stream.Record {
	return stream.Record{Partition: r.partition(0), Key: []byte(key), Value: []byte(value)}
}

// committed returns what the group holds for a partition.
func (r *rig) committed(index int32) (held kmsg.OffsetFetchResponseTopicPartition) {
	r.t.Helper()
	client := r.client()
	defer client.Close()
	req := kmsg.OffsetFetchRequest{Group: r.cfg.Group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: r.topic, Partitions: []int32{index}}}}
	check(r.t, persist(func() error {
		res, err := req.RequestWith(r.t.Context(), client)
		switch {
		case err != nil:
			return err
		case res.ErrorCode != 0 || len(res.Topics) == 0:
			return fmt.Errorf("no offsets: %w", kerr.ErrorForCode(res.ErrorCode))
		}
		held = res.Topics[0].Partitions[0]
		return kerr.ErrorForCode(held.ErrorCode)
	}))
	return held
}

func (r *rig) groupOffset(index int32) stream.Offset { return stream.Offset(r.committed(index).Offset) }

func (r *rig) committedEpoch(index int32) int32 { return r.committed(index).LeaderEpoch }

func (r *rig) awaitGroupOffset(index int32, want stream.Offset) {
	r.t.Helper()
	poll(r.t, fmt.Sprint("group offset ", want), func() bool { return r.groupOffset(index) == want })
}

// poll waits for a state that gives no signal, such as a broker's.
func poll(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stuck); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// persist tries until it succeeds, and returns the last error if it is stuck.
func persist(try func() error) error {
	for deadline := time.Now().Add(stuck); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

type checkpoints = map[stream.Partition]stream.Checkpoint

// run is a Source at work, and the Sink that it feeds.
type run struct {
	t      testing.TB
	cancel func()
	done   chan struct{}
	err    error
	topics []string
	// before, if set, is called at the start of each Deliver.
	before func(context.Context, stream.Batch) error
	// after, if set, is called at the end of each.
	after func(context.Context, stream.Batch)
	// closing, if set, is called by each Close.
	closing func(context.Context)

	mu          sync.Mutex
	stored      checkpoints
	owned       checkpoints // nil between assignments
	assignments int
	records     []stream.Record
	unreadable  map[stream.Offset]error
	truncations []stream.Truncation
	last        map[stream.Partition]stream.Batch
}

func (r *rig) start(stored checkpoints, setup ...func(*run)) *run {
	return r.startSource(r.source(), stored, setup...)
}

func (r *rig) startSource(source *kafkaio.Source, stored checkpoints, setup ...func(*run)) *run {
	ctx, cancel := context.WithCancel(context.Background())
	s := &run{t: r.t, cancel: cancel, done: make(chan struct{}), stored: checkpoints{}, last: map[stream.Partition]stream.Batch{},
		unreadable: map[stream.Offset]error{}, topics: []string{r.topic}}
	maps.Copy(s.stored, stored)
	for _, f := range setup {
		f(s)
	}
	go func() {
		defer close(s.done)
		s.err = source.Run(ctx, s.topics, s)
	}()
	r.t.Cleanup(func() { cancel(); <-s.done })
	return s
}

// stop ends the run and returns its checkpoints.
func (s *run) stop() checkpoints {
	s.t.Helper()
	s.cancel()
	check(s.t, s.result())
	return s.stored
}

func (s *run) result() error {
	s.t.Helper()
	select {
	case <-s.done:
	case <-time.After(stuck):
		s.t.Fatal("Run has not returned")
	}
	if s.owned != nil {
		s.t.Error("Run left its assignment open")
	}
	return s.err
}

func (s *run) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *run) await(what string, done func() bool) {
	s.t.Helper()
	poll(s.t, what, func() bool {
		s.t.Helper()
		if s.ended() {
			s.t.Fatalf("Run returned %v before %s", s.err, what)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return done()
	})
}

func (s *run) awaitOwning(n int) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " partitions"), func() bool { return s.owned != nil && len(s.owned) == n })
}

func (s *run) awaitCaughtUp(p stream.Partition, end stream.Offset) {
	s.t.Helper()
	s.await(fmt.Sprint("no lag at offset ", end), func() bool {
		b, ok := s.last[p]
		return ok && b.Next == end && b.End == end
	})
}

func (s *run) take(n int) (records []stream.Record) {
	s.t.Helper()
	s.await(fmt.Sprint(n, " records"), func() bool {
		records = slices.Clone(s.records)
		return len(records) >= n
	})
	return records
}

func values(records []stream.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func (s *run) want(want ...string) {
	s.t.Helper()
	if got := values(s.take(len(want))); !slices.Equal(got, want) {
		s.t.Fatalf("delivered %q, want %q", got, want)
	}
}

func (s *run) Checkpoints(context.Context) (checkpoints, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.stored), nil
}

func (s *run) Assign(_ context.Context, start checkpoints) (stream.Assignment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned != nil {
		s.t.Error("assigned before the last assignment was closed")
	}
	s.owned = start
	s.assignments++
	maps.Copy(s.stored, start)
	return s, nil
}

func (s *run) Deliver(ctx context.Context, b stream.Batch) error {
	if s.before != nil {
		if err := s.before(ctx, b); err != nil {
			return err
		}
	}
	if s.after != nil {
		defer s.after(ctx, b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.stored[b.Partition]
	if _, ok := s.owned[b.Partition]; !ok || b.Next < at.Offset || len(b.Records) > 0 && b.Records[0].Offset < at.Offset {
		s.t.Errorf("%v at offset %d got a batch up to %d while owning %v", b.Partition, at.Offset, b.Next, s.owned)
	}
	at.Offset, at.Term = b.Next, b.Term
	maps.Copy(s.unreadable, b.Unreadable)
	s.stored[b.Partition], s.last[b.Partition] = at, b
	s.records = append(s.records, b.Records...)
	return nil
}

func (s *run) Truncated(_ context.Context, t stream.Truncation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.truncations = append(s.truncations, t)
	return nil
}

func (s *run) Safe() map[stream.Partition]stream.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	safe := map[stream.Partition]stream.Offset{}
	for p, at := range s.stored {
		safe[p] = at.Offset
	}
	return safe
}

func (s *run) Close(ctx context.Context) {
	if s.closing != nil {
		s.closing(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owned = nil
}

func wantMessage(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error is %v, want one that says %q", err, part)
		}
	}
}
