package faults

import (
	"fmt"
	"testing"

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
	w.start()
	await(150 + 200 + 1)
	k.awaitCommitted(300)
}
