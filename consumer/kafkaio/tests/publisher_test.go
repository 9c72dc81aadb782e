package kafkaio_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
)

// wantEachKeyInOrder checks that each key's values count from 0 to n-1. Repeats
// are allowed; a value ahead of its predecessor is not.
func wantEachKeyInOrder(t *testing.T, records []stream.Record, keys, n int) {
	t.Helper()
	next := map[string]int{}
	for _, r := range records {
		value, err := strconv.Atoi(strings.TrimSpace(string(r.Value)))
		if err != nil || value > next[string(r.Key)] {
			t.Fatalf("key %s has %.20q where %d is next", r.Key, r.Value, next[string(r.Key)])
		}
		next[string(r.Key)] = max(next[string(r.Key)], value+1)
	}
	for key := range keys {
		if got := next[strconv.Itoa(key)]; got != n {
			t.Fatalf("key %d has %d values, want %d", key, got, n)
		}
	}
}

// counting returns n records for each key, padded to about size bytes.
func (r *rig) counting(keys, n, size int) (records []stream.Record) {
	for i := range keys * n {
		records = append(records, r.record(strconv.Itoa(i%keys), fmt.Sprintf("%*d", size+i%7, i/keys)))
	}
	return records
}

func (r *rig) readAll() []stream.Record {
	ends, err := r.source().Ends(r.t.Context(), []string{r.topic})
	check(r.t, err)
	s := r.start(nil)
	for p, end := range ends {
		s.awaitCaughtUp(p, end)
	}
	return s.take(0)
}

func TestPublishKeepsOrderThroughFailures(t *testing.T) {
	t.Parallel()
	r := fakeRig(t, kfake.NumBrokers(2)).withTopic(3, "max.message.bytes=4000")
	random, failures := rand.New(rand.NewPCG(1, 2)), 0
	sometimes := func(kmsg.Request) bool { return random.IntN(12) == 0 }
	refused := r.fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.NotEnoughReplicas, When: sometimes, Count: -1},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, When: sometimes, Count: -1}) // written all the same
	r.fake.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if acks := req.(*kmsg.ProduceRequest).Acks; acks != -1 {
			t.Errorf("acks is %d", acks)
		}
		if failures++; failures%20 == 0 {
			return nil, errors.New("hang up"), true
		}
		return nil, nil, false
	})
	check(t, r.publisher().Publish(t.Context(), r.counting(20, 100, 100)...))
	if refused.Hits() == 0 {
		t.Fatal("no request failed")
	}
	wantEachKeyInOrder(t, r.readAll(), 20, 100)
}

func TestPublishManyAndConcurrently(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		const keys, n, single = 50, 200, 5
		p, records := r.withTopic(3).publisher(), r.counting(keys, n, 400)
		bulk := keys * (n - single)
		check(t, p.Publish(t.Context(), records[:bulk]...))
		var wg sync.WaitGroup
		for key := range keys {
			wg.Go(func() {
				for i := bulk + key; i < len(records); i += keys {
					if err := p.Publish(t.Context(), records[i]); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		wantEachKeyInOrder(t, r.readAll(), keys, n)
	})
}

func TestPublishRefusals(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		p := r.withTopic(1, "max.message.bytes=1000").publisher()
		for _, c := range []struct {
			record stream.Record
			want   error
		}{
			{stream.Record{Partition: r.partition(0), Value: []byte("null key")}, kafkaio.ErrNoKey},
			{r.record("", "empty key"), kafkaio.ErrNoKey},
			{r.record("A", strings.Repeat("x", maxRecordBytes)), stream.ErrTooLarge},
		} {
			if err := p.Publish(t.Context(), r.record("A", "unsent"), c.record); !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
		}
		wantMessage(t, p.Publish(t.Context(), stream.Record{Key: []byte("A")}), `"" is not a topic name`)

		err := p.Publish(t.Context(), r.record("A", "A1"), r.record("A", strings.Repeat("x", 1000)), r.record("A", "A3"))
		wantMessage(t, err, r.topic, `key "A"`, "1001 bytes", "max.message.bytes")
		check(t, p.Close())
		wantMessage(t, p.Publish(t.Context(), r.record("A", "A4")), "closed")
		if got := fmt.Sprint(values(r.readAll())); !errors.Is(err, stream.ErrTooLarge) || got != "[A1]" {
			t.Fatalf("%v left %s", err, got)
		}
	})
}
