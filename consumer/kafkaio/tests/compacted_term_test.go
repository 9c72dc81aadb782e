package kafkaio_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/test/testenv"
)

// moveTo has another broker copy partition 0 and lead it.
func (r *rig) moveTo(c *testenv.KafkaCluster, broker int) {
	r.t.Helper()
	req := kmsg.NewAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: r.topic,
		Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{int32(broker)}}}}}
	res, err := req.RequestWith(r.t.Context(), r.client())
	check(r.t, err)
	check(r.t, kerr.ErrorForCode(res.ErrorCode))
	check(r.t, c.Await(r.topic, 0, func(p testenv.PartitionState) bool { return p.Leader == broker }))
}

// A replica learns of terms from the records that it copies, so it knows of none
// that compaction has emptied.
func TestTermThatWasCompactedAwayIsNoTruncation(t *testing.T) {
	t.Parallel()
	c := testenv.BorrowKafkaCluster(t)
	r := clusterRig(t, c, c.Topic(t, [][]int{{0}}, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0"))
	// The cleaner would keep the last batch of an idempotent producer.
	write := func(values ...string) { r.send(r.client(kgo.DisableIdempotentWrite()), 0, values...) }
	write("A1")
	r.moveTo(c, 1)
	write("B1")
	stored := r.readTo(nil, 2)
	r.moveTo(c, 2)
	write("B2", "C1")
	poll(t, "compaction", func() bool {
		write("C1") // which closes a segment
		client := r.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {0: kgo.NewOffset().At(1)}}))
		defer client.Close()
		return slices.ContainsFunc(client.PollRecords(t.Context(), 1).Records(), func(next *kgo.Record) bool { return next.Offset > 1 })
	})
	r.moveTo(c, 0)

	resumed := r.start(stored)
	if got := resumed.take(1)[0]; string(got.Value) != "B2" {
		t.Errorf("went on with %q, want B2", got.Value)
	}
	resumed.wantTruncations()
}
