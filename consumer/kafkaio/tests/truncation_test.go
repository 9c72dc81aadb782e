package kafkaio_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func clusterRig(t *testing.T, c *testenv.KafkaCluster, topic string) *rig {
	r := newRig(t, c.Nodes[2].Broker)
	r.cfg.Brokers, r.topic = c.Addrs(), topic
	return r
}

func numbered(prefix string, from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprint(prefix, i))
	}
	return values
}

func (r *rig) fill(partition int32, values []string) {
	r.t.Helper()
	var records []*kgo.Record
	for _, v := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(v)})
	}
	client := r.client()
	defer client.Close()
	check(r.t, client.ProduceSync(r.t.Context(), records...).FirstErr())
}

func (s *run) wantTruncations(want ...stream.Truncation) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.truncations, want) {
		s.t.Errorf("told of truncations %v, want %v", s.truncations, want)
	}
}

// readTo reads a partition up to an offset, stops, and returns the checkpoints.
func (r *rig) readTo(stored checkpoints, end stream.Offset) checkpoints {
	r.t.Helper()
	s := r.start(stored)
	s.awaitCaughtUp(r.partition(0), end)
	return s.stop()
}

// One election serves every case, each of which has a group of its own. Broker 0
// has records up to 150, and broker 1 takes over with those up to 100.
func TestTruncatedLogIsReadFromWhereItDiverges(t *testing.T) {
	t.Parallel()
	c := testenv.BorrowKafkaCluster(t)
	topic := c.Topic(t, [][]int{{0, 1}})
	group := func() *rig { return clusterRig(t, c, topic) }
	writer := group()
	p := writer.partition(0)
	cut := stream.Truncation{Partition: p, From: 150, To: 100}
	fresh := numbered("new", 100, 300)

	writer.fill(0, numbered("old", 0, 90))
	groupBehind := group()
	at90 := groupBehind.readTo(nil, 90)
	writer.fill(0, numbered("old", 90, 100))
	check(t, c.Nodes[1].Stop())
	writer.fill(0, numbered("old", 100, 150))

	// One source waits in Deliver until the new log has outgrown the old.
	outgrown := make(chan struct{})
	busy := group().start(nil, func(s *run) {
		s.after = func(ctx context.Context, b stream.Batch) {
			if b.Next == 150 {
				select {
				case <-outgrown:
				case <-ctx.Done():
				}
			}
		}
	})
	polling := group().start(nil)
	restarted, storeBehind, termless, restored := group(), group(), group(), group()
	at150 := restarted.readTo(nil, 150)
	for _, r := range []*rig{storeBehind, termless, restored} {
		r.readTo(nil, 150)
	}
	if got, want := restarted.committedEpoch(0), int32(at150[p].Term)-1; got != want || want < 0 {
		t.Errorf("the group has epoch %d, want %d", got, want)
	}
	busy.awaitCaughtUp(p, 150)
	polling.awaitCaughtUp(p, 150)

	check(t, c.Nodes[0].Stop())
	check(t, c.Nodes[1].Start())
	check(t, c.ElectUnclean(topic, 0))

	// The log is now shorter than the offset.
	polling.awaitCaughtUp(p, 100)
	restored.readTo(at150, 100)
	writer.fill(0, fresh[:20])
	restored.readTo(checkpoints{p: {Offset: 100, Term: at150[p].Term}}, 120)
	writer.fill(0, fresh[20:])
	close(outgrown)

	noTerm := at150[p]
	noTerm.Term = 0
	for name, c := range map[string]struct {
		*run
		oldFrom, oldTo int
	}{
		"running, and the log is shorter":      {polling, 0, 150},
		"running, and the log has grown":       {busy, 0, 150},
		"restarted":                            {restarted.start(at150), 0, 0},
		"the group has no offset":              {group().start(at150), 0, 0},
		"the checkpoint has no term":           {termless.start(checkpoints{p: noTerm}), 0, 0},
		"the group is before the cut":          {groupBehind.start(at150), 90, 100},
		"the store is before the cut":          {storeBehind.start(at90), 90, 100},
		"the store is restored to the old log": {restored.start(at150), 0, 0},
	} {
		t.Log(name)
		c.want(append(numbered("old", c.oldFrom, c.oldTo), fresh...)...)
		c.wantTruncations(cut)
	}

	// It is reported once, and a clean election is none.
	stored := polling.stop()
	check(t, c.Heal())
	check(t, c.Await(topic, 0, func(p testenv.PartitionState) bool { return len(p.InSync) == 2 }))
	check(t, c.Nodes[1].Stop())
	writer.fill(0, []string{"last"})
	later := group().start(stored)
	later.want("last")
	later.wantTruncations()
	busy.awaitCaughtUp(p, 301)
	busy.wantTruncations(cut)
}

func TestPartitionWithNoLeaderDoesNotStallTheOthers(t *testing.T) {
	t.Parallel()
	c := testenv.BorrowKafkaCluster(t)
	topic := c.Topic(t, [][]int{{2}, {0}})
	r := clusterRig(t, c, topic)
	r.produce(1, "B1")
	running := clusterRig(t, c, topic).start(nil)
	running.want("B1")
	earlier := r.start(nil)
	earlier.want("B1")
	stored := earlier.stop()
	r.produce(1, "B2")
	running.want("B1", "B2")

	check(t, c.Nodes[0].Stop())
	r.produce(0, "A1")
	restarted, first := r.start(stored), clusterRig(t, c, topic).start(nil)
	running.want("B1", "B2", "A1")
	restarted.want("A1")
	first.want("A1")

	check(t, c.Nodes[0].Start())
	restarted.want("A1", "B2")
	first.want("A1", "B1", "B2")
}
