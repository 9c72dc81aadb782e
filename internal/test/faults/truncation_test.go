package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestNoEventIsSkippedAfterAnUncleanElection(t *testing.T) {
	w := newWorld(t)
	c := testenv.BorrowKafkaCluster(t)
	on := func(replicas ...int) *topic {
		k := &topic{t: t, Broker: c.Nodes[2].Broker, name: c.Topic(t, [][]int{replicas}), group: testenv.UniqueName("group")}
		k.client = k.newClient()
		return k
	}
	k, leaderless := on(0, 1), on(1)
	w.machine.Topics = []string{k.name, leaderless.name}
	w.source = func() stream.Source {
		source, err := kafkaio.NewSource(config.Kafka{Brokers: c.Addrs(), Group: k.group})
		check(t, err)
		return source
	}
	effects := func() string { return w.value("SELECT count(*) || ' of ' || count(DISTINCT key) FROM effects") }
	await := func(n int) { eventually(t, "effects", fmt.Sprint(n, " of ", n), effects) }

	k.send(0, w.crowd(100)...)
	leaderless.send(0, "A1")
	check(t, c.Nodes[1].Stop())
	k.send(0, w.crowd(50)...)
	m := w.start()
	await(150)
	k.awaitCommitted(150)
	equal(t, "caught up while a partition has no leader", false, m.Stats().CaughtUp)
	m.stop()

	check(t, c.Nodes[0].Stop())
	check(t, c.Nodes[1].Start())
	check(t, c.ElectUnclean(k.name, 0))
	k.produce(k.newClient(), kafkaRecords(0, w.crowd(200)...)...)
	operator := w.operator()
	reported := func(m *member, counted int64) {
		t.Helper()
		equal(t, "truncations counted", counted, m.counts().Truncations)
		status, err := operator.Status(t.Context())
		check(t, err)
		if len(status.Truncations) != 1 || len(status.Attention) != 1 {
			t.Fatalf("the status is %+v", status)
		}
		got := status.Truncations[0]
		equal(t, "truncation", admin.Truncation{Topic: k.name, From: 150, To: 100, At: got.At}, got)
		equal(t, status.Attention[0], true, strings.Contains(status.Attention[0], "from offset 150 to 100"))
	}
	m = w.start()
	await(150 + 200 + 1)
	k.awaitCommitted(300)
	reported(m, 1)
	m.stop()

	// The store still knows of it after a restart, which finds no other.
	k.produce(k.newClient(), kafkaRecords(0, w.crowd(1)...)...)
	m = w.start()
	await(150 + 200 + 1 + 1)
	reported(m, 0)
}
