package kafkaio_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMembersShareAndHandOver(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(4)
		first := r.start(nil)
		first.awaitOwning(4)
		second := r.start(nil)
		first.awaitOwning(2)
		second.awaitOwning(2)
		first.stop()
		second.awaitOwning(4)
		r.produce(3, "A1")
		second.want("A1")
	})
}

func TestStopLeavesTheGroupAndNoGoroutine(t *testing.T) {
	r := fakeRig(t).withTopic(2)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*group).manage"))
	p := r.publisher()
	check(t, p.Publish(t.Context(), r.record("A", "A1")))
	check(t, p.Close())
	s := r.start(nil)
	s.want("A1")
	s.stop()
	if members := r.fake.GroupInfo(r.cfg.Group).Members; len(members) != 0 {
		t.Fatalf("the group still has %v", members)
	}
}

func TestAddedPartitionIsReadFromItsStart(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1")
		s := r.start(nil)
		s.want("A1")
		check(t, r.AddPartitions(r.topic, 2))
		r.produce(1, "A2", "A3")
		s.want("A1", "A2", "A3")
	})
}

// awaitRequests waits for n more requests of a kind.
func (r *rig) awaitRequests(key kmsg.Key, n int) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), stuck)
	defer cancel()
	seen := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Observe: true, Count: -1})
	defer seen.Remove()
	check(r.t, seen.Wait(ctx, n))
}

func TestHeartbeatsAndCommitsGoOnUnderBackpressure(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	blocked, closing, finish := make(chan struct{}), make(chan struct{}), make(chan struct{})
	s := r.start(nil, func(s *run) {
		s.before = func(ctx context.Context, b stream.Batch) error {
			if b.Next < 2 {
				return nil
			}
			close(blocked)
			<-ctx.Done()
			return ctx.Err()
		}
		s.closing = func(context.Context) {
			close(closing)
			<-finish
		}
	})
	defer close(finish)
	r.produce(0, "A1")
	s.want("A1")
	r.produce(0, "A2")
	<-blocked
	r.awaitGroupOffset(0, 1)
	r.awaitRequests(kmsg.Heartbeat, 2)

	s.cancel()
	<-closing
	r.awaitRequests(kmsg.Heartbeat, 2)
}

func TestLeadersAndCoordinatorsMove(t *testing.T) {
	t.Parallel()
	r := fakeRig(t, kfake.NumBrokers(3)).withTopic(6)
	p, s := r.publisher(), r.start(nil)
	const rounds, keys = 5, 30
	for round := range rounds {
		var records []stream.Record
		for key := range keys {
			records = append(records, r.record(fmt.Sprint(key), fmt.Sprint(round)))
		}
		check(t, p.Publish(t.Context(), records...))
		s.take((round + 1) * keys)
		r.fake.ShufflePartitionLeaders()
		r.fake.RehashCoordinators()
	}
	wantEachKeyInOrder(t, s.take(0), keys, rounds)
}

func TestPartitionInTroubleDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(2)
	fault := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{0}, Err: kerr.KafkaStorageError, Count: -1})
	r.produce(0, "A1")
	r.produce(1, "B1")
	s := r.start(nil)
	s.want("B1")
	fault.Remove()
	s.want("B1", "A1")
}

func TestEvictedMemberJoinsAgain(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	s := r.start(nil)
	s.awaitOwning(1)
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID})
	s.await("a second assignment", func() bool { return s.assignments == 2 })
	r.produce(0, "A1")
	s.want("A1")
}

func TestMemberCutOffFromItsGroupGivesItsPartitionsUp(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	s := r.start(nil)
	s.awaitOwning(1)
	outage := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat, kmsg.JoinGroup}, Err: kerr.CoordinatorNotAvailable, Count: -1})
	s.await("the assignment to close", func() bool { return s.owned == nil })
	outage.Remove()
	r.produce(0, "A1")
	s.want("A1")
}

func TestRefusedPermissionEndsRun(t *testing.T) {
	t.Parallel()
	for key, refusal := range map[kmsg.Key]*kerr.Error{
		kmsg.JoinGroup:    kerr.GroupAuthorizationFailed,
		kmsg.Heartbeat:    kerr.GroupAuthorizationFailed,
		kmsg.OffsetCommit: kerr.TopicAuthorizationFailed,
		kmsg.Fetch:        kerr.TopicAuthorizationFailed,
	} {
		r := fakeRig(t).withTopic(1)
		r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: -1})
		wantMessage(t, r.start(nil).result(), "Authorization Failed")
	}
}

func TestGroupOfAnotherClientIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1")
		other := r.client(kgo.ConsumerGroup(r.cfg.Group), kgo.ConsumeTopics(r.topic))
		check(t, other.PollFetches(t.Context()).Err())
		wantMessage(t, r.start(nil).result(), "another kind of client")
	})
}

func TestMissingTopicIsNamedAndNotCreated(t *testing.T) {
	t.Parallel()
	r := fakeRig(t, kfake.AllowAutoTopicCreation())
	r.topic = "ordres"
	s := r.start(nil)
	for _, err := range []error{r.publisher().Publish(t.Context(), r.record("A", "A1")), s.result()} {
		wantMessage(t, err, "ordres")
		if !errors.Is(err, stream.ErrNoTopic) || r.fake.TopicInfo(r.topic) != nil {
			t.Fatalf("got %v, and the topic is %v", err, r.fake.TopicInfo(r.topic))
		}
	}
}

func TestBrokerRestartIsRiddenOut(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t)
	r := newRig(t, kafka.Broker).withTopic(1)
	p := r.publisher()
	check(t, p.Publish(t.Context(), r.record("A", "A1")))
	running := r.start(nil)
	running.want("A1")
	r.awaitGroupOffset(0, 1)

	r.cfg.Group += "_again"
	source := r.source()
	earlier := r.startSource(source, nil)
	earlier.want("A1")
	stored := earlier.stop()

	check(t, kafka.Stop())
	later := r.startSource(source, stored)
	wantMessage(t, r.start(nil).result(), kafka.Addr, "refused")
	check(t, kafka.Start())
	check(t, p.Publish(t.Context(), r.record("A", "A2")))
	later.want("A2")
	running.want("A1", "A2")
}

// A broker that is cut off from its cluster still takes itself for the leader,
// and answers fetches with no records and no error.
func TestBrokerWithAnOldViewIsNotTheOnlyOneAsked(t *testing.T) {
	t.Parallel()
	r := fakeRig(t, kfake.NumBrokers(3)).withTopic(1)
	check(t, r.fake.MoveTopicPartition(r.topic, 0, 0))
	view, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic}}}).RequestWith(t.Context(), r.client())
	check(t, err)
	r.fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if r.fake.CurrentNode() != 0 {
			return nil, nil, false
		}
		switch req.(type) {
		case *kmsg.MetadataRequest:
			old := *view
			old.SetVersion(req.GetVersion())
			return &old, nil, true
		case *kmsg.FetchRequest:
			r.fake.SleepControl(func() { time.Sleep(50 * time.Millisecond) })
			return req.ResponseKind(), nil, true
		}
		return nil, nil, false
	})
	check(t, r.fake.MoveTopicPartition(r.topic, 0, 1))
	addrs := r.fake.ListenAddrs()
	r.cfg.Brokers, r.Addr = addrs[:1], addrs[1]
	s := r.start(nil)
	s.awaitOwning(1)
	client := r.client()
	poll(t, "a write to the new leader", func() bool {
		return client.ProduceSync(t.Context(), kgo.StringRecord("A1")).FirstErr() == nil
	})
	s.want("A1")
}
