package main

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/test/testenv"
)

const brokers = len(testenv.KafkaCluster{}.Nodes)

// cluster is three brokers, and Postgres with an asynchronous standby or else MySQL.
type cluster struct {
	servers
	postgres *testenv.PostgresPair
	mysql    *testenv.MySQL
	// front is what clients reach the database through.
	front *testenv.Proxy
	kafka *testenv.KafkaCluster
}

func startCluster(ctx context.Context, onMySQL bool) (*cluster, error) {
	c := new(cluster)
	var starting errgroup.Group
	start := c.startPostgres
	if onMySQL {
		start = c.startMySQL
	}
	starting.Go(start)
	starting.Go(func() (err error) {
		c.kafka, err = testenv.StartKafkaCluster(kafkaSettings...)
		return err
	})
	err := starting.Wait()
	if c.kafka != nil {
		c.owned = append(c.owned, c.kafka)
	}
	if err == nil {
		err = errors.Join(c.createTopics(), c.connect(ctx, c.database, c.kafka.Addrs()...))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *cluster) startPostgres() (err error) {
	if c.postgres, err = testenv.StartPostgresPair(slices.Concat(postgresSettings, []string{"wal_keep_size=2GB"})...); err == nil {
		c.database, c.front, c.owned = c.postgres.URL, c.postgres.Front, append(c.owned, c.postgres)
	}
	return err
}

func (c *cluster) startMySQL() (err error) {
	if c.mysql, err = testenv.StartMySQL("innodb-flush-log-at-trx-commit=1", "sync-binlog=1"); err != nil {
		return err
	}
	c.owned = append(c.owned, c.mysql)
	if c.front, err = testenv.StartProxy(c.mysql.Addr); err == nil {
		c.database, c.owned = "mysql://root@"+c.front.Addr+"/test", append(c.owned, c.front)
	}
	return err
}

// databaseProcesses has the primary first.
func (c *cluster) databaseProcesses() []*testenv.Process {
	if c.mysql != nil {
		return []*testenv.Process{c.mysql.Process}
	}
	return []*testenv.Process{c.postgres.Primary().Process, c.postgres.Standby().Process}
}

// replicas lists the brokers that hold a partition. Events have two copies, so
// that an unclean election leaves a broker to coordinate the groups. The outbox's
// topic has three and needs two, so that it loses nothing: a relay cannot send
// again what a broker has acknowledged. So do those of orders, whose checker goes by
// when a record was acknowledged, and whose ledger could not be rebuilt from a log that was cut.
func replicas(topic string, partition int) []int {
	ids := []int{partition % brokers, (partition + 1) % brokers, (partition + 2) % brokers}
	if !slices.Contains(door.Topics, topic) {
		return ids
	}
	return ids[:2]
}

func allTopics() []string { return slices.Concat(door.Topics, tally.Topics, orderGroupTopics) }

func (c *cluster) createTopics() error {
	var creating errgroup.Group
	for _, topic := range allTopics() {
		var layout [][]int
		for i := range partitions {
			layout = append(layout, replicas(topic, i))
		}
		inSync := "min.insync.replicas=1"
		if !slices.Contains(door.Topics, topic) {
			inSync = "min.insync.replicas=2"
		}
		creating.Go(func() error { return c.kafka.CreateTopic(topic, layout, inSync) })
	}
	return creating.Wait()
}

// healBrokers starts those that are down, and waits until every copy is in sync.
func (c *cluster) healBrokers() error {
	if err := c.kafka.Heal(); err != nil {
		return err
	}
	for _, topic := range allTopics() {
		for i := range partitions {
			whole := func(p testenv.PartitionState) bool {
				return p.Leader != testenv.NoLeader && len(p.InSync) == len(replicas(topic, i))
			}
			if err := c.kafka.Await(topic, i, whole); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachLedBy calls f for the partitions of events that have leader first among
// their two replicas.
func eachLedBy(leader int, f func(topic string, partition int) error) error {
	for _, topic := range door.Topics {
		for i := leader; i < partitions; i += brokers {
			if err := f(topic, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// isolate stops a broker's follower, so that what it takes from now on has no copy.
func (c *cluster) isolate(leader int) error {
	if err := c.kafka.Nodes[(leader+1)%brokers].Stop(); err != nil {
		return err
	}
	return eachLedBy(leader, func(topic string, partition int) error {
		return c.kafka.Await(topic, partition, func(p testenv.PartitionState) bool {
			return p.Leader == leader && len(p.InSync) == 1
		})
	})
}

// electFollower follows isolate and the leader's death.
func (c *cluster) electFollower(leader int) error {
	if err := c.kafka.Nodes[(leader+1)%brokers].Start(); err != nil {
		return err
	}
	return eachLedBy(leader, c.kafka.ElectUnclean)
}

// addStandby returns once a relay has seen the new standby, which is when the
// promise about failovers begins.
func (c *cluster) addStandby(ctx context.Context) error {
	err := c.postgres.AddStandby()
	for tries := 0; err == nil && tries < 100 && c.count(ctx, "SELECT awaited FROM inorder_outbox_standbys") != 1; tries++ {
		err = sleep(ctx, pollEvery)
	}
	return err
}

// killLeader kills the broker that leads a partition of the events, and waits
// until another does.
func (c *cluster) killLeader(partition int) error {
	leader, err := c.kafka.Leader(mainTopic, partition)
	if err != nil {
		return err
	}
	if err := c.kafka.Nodes[leader].Kill(); err != nil {
		return err
	}
	return c.kafka.Await(mainTopic, partition, func(p testenv.PartitionState) bool { return p.Leader != leader })
}
