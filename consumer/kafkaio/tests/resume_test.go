package kafkaio_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
)

func TestRestoredStoreCatchesUp(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1")
		s := r.start(nil)
		s.want("A1")
		backup := s.stop()

		r.produce(0, "A2", "A3")
		s = r.start(backup)
		s.want("A2", "A3")
		s.stop()
		if got := r.groupOffset(0); got != 3 {
			t.Fatalf("stopping committed %d, want 3", got)
		}

		s = r.start(backup)
		s.want("A2", "A3")
		s.stop()
		r.start(nil).want("A1", "A2", "A3")
	})
}

func (r *rig) consumerGroups(args ...string) {
	r.t.Helper()
	out, err := r.Tool(r.t.Context(), "", "consumer-groups", args...)
	if err != nil || strings.Contains(out, "Error") {
		r.t.Fatalf("consumer-groups: %v\n%s", err, out)
	}
}

func TestOperatorsOffsetWinsOnce(t *testing.T) {
	t.Parallel()
	r := realRig(t).withTopic(1)
	r.produce(0, "A1")
	s := r.start(nil)
	s.want("A1")
	backup := s.stop()

	r.produce(0, "A2", "A3")
	r.consumerGroups("--group", r.cfg.Group, "--topic", r.topic, "--reset-offsets", "--to-latest", "--execute")
	s = r.start(backup)
	s.awaitCaughtUp(r.partition(0), 3)
	s.want()
	s.stop()

	r.start(backup).want("A2", "A3")
}

// followAdvice checks an OffsetError and runs the command that it gives.
func (r *rig) followAdvice(err, cause error, partitions ...int32) {
	r.t.Helper()
	var e *kafkaio.OffsetError
	if !errors.As(err, &e) || !errors.Is(err, cause) || e.Topic != r.topic || !slices.Equal(e.Partitions, partitions) {
		r.t.Fatalf("got %v, want %v for partitions %v", err, cause, partitions)
	}
	wantMessage(r.t, err, e.Command)
	args, ok := strings.CutPrefix(e.Command, "kafka-consumer-groups.sh --bootstrap-server "+r.Addr)
	if !ok {
		r.t.Fatalf("the command is %s", e.Command)
	}
	r.consumerGroups(strings.Fields(args)...)
}

func (r *rig) deleteBefore(offset int64, partitions ...int32) {
	r.t.Helper()
	req := kmsg.NewPtrDeleteRecordsRequest()
	req.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: r.topic}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p, Offset: offset})
	}
	_, err := req.RequestWith(r.t.Context(), r.client())
	check(r.t, err)
}

func TestOutOfRangeStopsWithTheWayOut(t *testing.T) {
	t.Parallel()
	r := realRig(t).withTopic(3)
	r.produce(1, "B1")
	s := r.start(nil)
	s.want("B1")
	stored := s.stop()

	r.produce(0, "A1", "A2")
	r.produce(2, "C1")
	r.deleteBefore(1, 0, 2)
	r.followAdvice(r.start(stored).result(), kafkaio.ErrOutOfRange, 0, 2)
	s = r.start(stored)
	s.awaitCaughtUp(r.partition(1), 1)
	s.want("A2")
}

func TestOffsetPastTheEndStops(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	if err := r.start(checkpoints{r.partition(0): {Offset: 5}}).result(); !errors.Is(err, kafkaio.ErrOutOfRange) {
		t.Fatal(err)
	}
}

func TestRecreatedTopicStopsWithTheWayOut(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1")
		s := r.start(nil)
		s.want("A1")
		check(t, r.DeleteTopic(r.topic))
		check(t, r.CreateTopic(r.topic, 1))
		r.produce(0, "B1", "B2")
		if err := s.result(); !errors.Is(err, kafkaio.ErrRecreated) || len(s.records) != 1 {
			t.Fatalf("while running: %v after %q", err, values(s.records))
		}
		err := r.start(s.stored).result()
		if !errors.Is(err, kafkaio.ErrRecreated) {
			t.Fatalf("at the next start: %v", err)
		}
		if r.fake == nil {
			r.followAdvice(err, kafkaio.ErrRecreated)
			r.start(s.stored).want("B1", "B2")
		}
	})
}

// evict has the broker forget the group's one member, as when its session runs out.
func (r *rig) evict() {
	r.t.Helper()
	client := r.client()
	groups, err := (&kmsg.DescribeGroupsRequest{Groups: []string{r.cfg.Group}}).RequestWith(r.t.Context(), client)
	check(r.t, err)
	id := groups.Groups[0].Members[0].MemberID
	leave := kmsg.LeaveGroupRequest{Group: r.cfg.Group, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
	_, err = leave.RequestWith(r.t.Context(), client)
	check(r.t, err)
}

func TestFormerOwnerCannotMoveTheOffset(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1")
		closing, thawed := make(chan struct{}), make(chan struct{})
		var stopping atomic.Bool
		thaw := sync.OnceFunc(func() { close(thawed) })
		defer thaw()
		former := r.start(nil, func(s *run) {
			s.closing = func(context.Context) {
				if stopping.CompareAndSwap(true, false) {
					close(closing)
					<-thawed
				}
			}
		})
		former.want("A1")
		r.awaitGroupOffset(0, 1)
		stopping.Store(true)
		former.cancel()
		<-closing
		r.evict()

		r.produce(0, "A2")
		next := r.start(nil)
		next.want("A1", "A2")
		r.awaitGroupOffset(0, 2)
		next.stop() // an empty group takes commits from anyone who names no generation

		former.stored[r.partition(0)] = stream.Checkpoint{} // so that it has something to commit
		thaw()
		check(t, former.result())
		if got := r.groupOffset(0); got != 2 {
			t.Fatalf("the late commit left offset %d", got)
		}
	})
}
