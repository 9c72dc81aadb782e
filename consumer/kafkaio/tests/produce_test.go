package kafkaio_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/stream"
)

// answerAll gives every partition of a request the same error code.
func answerAll(req kmsg.Request, code int16) *kmsg.ProduceResponse {
	res := req.ResponseKind().(*kmsg.ProduceResponse)
	for _, t := range req.(*kmsg.ProduceRequest).Topics {
		answer := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		res.Topics = append(res.Topics, answer)
	}
	return res
}

// limitRequests has the fake refuse requests over a size, and counts those.
func (r *rig) limitRequests(size int, hangUp bool) *atomic.Int64 {
	refused := new(atomic.Int64)
	r.fake.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if len(req.AppendTo(nil)) <= size {
			return nil, nil, false
		}
		if refused.Add(1); hangUp {
			return nil, errors.New("hang up"), true
		}
		return answerAll(req, kerr.MessageTooLarge.Code), nil, true
	})
	return refused
}

func TestRequestsFitTheLimitOfEventHubs(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(6)
	refused := r.limitRequests(1_046_528, true)
	check(t, r.publisher().Publish(t.Context(), r.counting(60, 50, 1000)...))
	if refused.Load() > 0 {
		t.Errorf("%d requests were over the limit", refused.Load())
	}
	wantEachKeyInOrder(t, r.readAll(), 60, 50)
}

func TestLowerRequestLimitIsFoundAndNamed(t *testing.T) {
	t.Parallel()
	const limit = guardedLimit
	for name, limited := range map[string]func(*testing.T) *rig{
		"a broker that answers": func(t *testing.T) *rig {
			r := fakeRig(t)
			r.limitRequests(limit, false)
			return r
		},
		"Apache Kafka, which hangs up": func(t *testing.T) *rig {
			return newRig(t, guardedKafka(t).Broker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := limited(t).withTopic(6)
			p := r.publisher()
			check(t, p.Publish(t.Context(), r.counting(12, 3, 60_000)...)) // no two fit one request
			err := p.Publish(t.Context(), r.record("large", strings.Repeat("x", 2*limit)))
			if !errors.Is(err, stream.ErrTooLarge) || strings.Contains(err.Error(), "tls") {
				t.Errorf("got %v", err)
			}
			wantMessage(t, err, `key "large"`, "200005 bytes", "request")
			records := r.readAll()
			if wantEachKeyInOrder(t, records, 12, 3); len(records) != 36 {
				t.Errorf("36 records were written as %d", len(records))
			}
		})
	}
}

// A broker reads nothing from a throttled client, so a request sent meanwhile
// would time out, be sent again, and be written twice.
func TestNothingIsSentWhileThrottled(t *testing.T) {
	t.Parallel()
	const throttle = time.Second
	r := fakeRig(t).withTopic(1)
	var arrivals []time.Time
	r.fake.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		arrivals = append(arrivals, time.Now())
		res := answerAll(req, 0)
		res.ThrottleMillis = int32(throttle.Milliseconds())
		return res, nil, true
	})
	p := r.publisher()
	check(t, p.Publish(t.Context(), r.record("A", "1")))
	check(t, p.Publish(t.Context(), r.record("A", "2")))
	if len(arrivals) != 2 || arrivals[1].Sub(arrivals[0]) < throttle {
		t.Errorf("requests came at %v", arrivals)
	}
}

func TestMetadataThatHangsDoesNotStopAKnownTopic(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	p := r.publisher()
	check(t, p.Publish(t.Context(), r.record("A", "1")))
	asked := make(chan struct{})
	r.fake.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(asked)
		r.fake.KeepControl()
		return nil, nil, true // no answer
	})
	poll(t, "the metadata to be asked for again", func() bool {
		check(t, p.Publish(t.Context(), r.record("A", "2")))
		select {
		case <-asked:
			return true
		default:
			return false
		}
	})
	check(t, p.Publish(t.Context(), r.record("A", "3")))
}
