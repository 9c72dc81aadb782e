package kafkaio

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/consumer/stream"
)

func TestStartOffset(t *testing.T) {
	at := func(offset stream.Offset, id string) stream.Checkpoint {
		return stream.Checkpoint{Offset: offset, TopicID: id}
	}
	for name, c := range map[string]struct {
		group      groupOffset
		checkpoint stream.Checkpoint
		want       stream.Offset
		err        error
	}{
		"neither":                     {groupOffset{none, ""}, at(none, ""), none, nil},
		"only a checkpoint":           {groupOffset{none, ""}, at(4, "new"), 4, nil},
		"only our offset":             {groupOffset{4, mark + "new"}, at(none, ""), none, nil},
		"the group is behind":         {groupOffset{3, mark + "new"}, at(4, "new"), 3, nil},
		"the store is behind":         {groupOffset{5, mark + "new"}, at(4, "new"), 4, nil},
		"an operator skips ahead":     {groupOffset{9, ""}, at(4, "new"), 9, nil},
		"another client's offset":     {groupOffset{9, "theirs"}, at(none, ""), 9, nil},
		"recreated":                   {groupOffset{none, ""}, at(4, "old"), none, ErrRecreated},
		"recreated and reset":         {groupOffset{0, ""}, at(4, "old"), 0, nil},
		"restored to the old topic":   {groupOffset{2, mark + "new"}, at(4, "old"), none, ErrRecreated},
		"the old topic's last commit": {groupOffset{2, mark + "old"}, at(4, "new"), 4, nil},
		"an upgrade brought ids":      {groupOffset{4, mark}, at(4, ""), 4, nil},
	} {
		claims, err := new(Source).claims("t", "new", c.group, c.checkpoint)
		got := none
		if claims != nil {
			got = slices.MinFunc(claims, func(a, b trail) int { return int(a.end() - b.end()) }).end()
		}
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %d, %v; want %d, %v", name, got, err, c.want, c.err)
		}
	}
}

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
		if got := r.groupOffset(0).offset; got != 3 {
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
	var e *OffsetError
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
	r.followAdvice(r.start(stored).result(), ErrOutOfRange, 0, 2)
	s = r.start(stored)
	s.awaitCaughtUp(r.partition(1), 1)
	s.want("A2")
}

func TestOffsetPastTheEndStops(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	if err := r.start(checkpoints{r.partition(0): {Offset: 5}}).result(); !errors.Is(err, ErrOutOfRange) {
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
		if err := s.result(); !errors.Is(err, ErrRecreated) || len(s.records) != 1 {
			t.Fatalf("while running: %v after %q", err, values(s.records))
		}
		err := r.start(s.stored).result()
		if !errors.Is(err, ErrRecreated) {
			t.Fatalf("at the next start: %v", err)
		}
		if r.fake == nil {
			r.followAdvice(err, ErrRecreated)
			r.start(s.stored).want("B1", "B2")
		}
	})
}

func TestFormerOwnerCannotMoveTheOffset(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.withTopic(1).produce(0, "A1", "A2")
		former := &member{client: r.source().dialer.NewClient(), group: r.cfg.Group, topics: []string{r.topic}}
		defer former.client.Close()
		seat, err := former.join(t.Context())
		check(t, err)

		// It sends no heartbeat, as if killed, and its session runs out.
		r.start(nil).want("A1", "A2")
		r.awaitGroupOffset(0, 2)
		p, read := r.partition(0), trailTo(1, 0)
		trails := func() map[stream.Partition]trail { return map[stream.Partition]trail{p: read} }
		err = newCommitter(former, seat, starts{p: {trail: read}}, trails).markStart(t.Context())
		if got := r.groupOffset(0).offset; !errors.Is(err, kafka.UnknownMemberId) || got != 2 {
			t.Fatalf("the late commit gave %v and left offset %d", err, got)
		}
	})
}

func TestCommandQuotesTheGroup(t *testing.T) {
	err := (&Source{group: "it's $HOME", bootstrap: "a:1,b:2"}).offsetError(ErrOutOfRange, "t", []int32{0, 3}, "")
	wantMessage(t, err, `--bootstrap-server a:1,b:2 --group 'it'\''s $HOME' --topic t:0,3 `)
}
