package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// clusterSettings make the loss of a broker show within a few seconds, and keep
// groups and transactions working while any one broker is left.
var clusterSettings = []string{
	"broker.heartbeat.interval.ms=250",
	"broker.session.timeout.ms=2500",
	"replica.lag.time.max.ms=5000",
	"replica.fetch.backoff.ms=100",
	"auto.leader.rebalance.enable=false",
	"default.replication.factor=3",
	"offsets.topic.replication.factor=3",
	"transaction.state.log.replication.factor=3",
}

// KafkaCluster is three Apache Kafka brokers and a controller of their own, so
// that any of the brokers can be killed, frozen and started again.
type KafkaCluster struct {
	// Nodes holds the brokers, by their ids.
	Nodes      [3]*Kafka
	controller *Kafka
	inUse      sync.Mutex
}

// StartKafkaCluster starts a cluster. Settings are name=value, for every node.
func StartKafkaCluster(settings ...string) (*KafkaCluster, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	c := new(KafkaCluster)
	var starting errgroup.Group
	start := func(node **Kafka, only string, ready func(context.Context) error) {
		starting.Go(func() (err error) {
			spec := Spec{Args: []string{"--only", only}, Env: quickJava("320m"), Ready: ready}
			*node, err = startKafkaNode(spec, port, slices.Concat(clusterSettings, settings))
			return err
		})
	}
	start(&c.controller, "controller", Listening(Addr(port)))
	for id := range c.Nodes {
		start(&c.Nodes[id], strconv.Itoa(id), nil)
	}
	if err = starting.Wait(); err == nil {
		err = c.Heal()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

var sharedCluster = Shared(func() (*KafkaCluster, error) { return StartKafkaCluster() })

// BorrowKafkaCluster returns the cluster that a package's tests take turns at.
// It is healed first, so a test may leave brokers dead or frozen.
func BorrowKafkaCluster(tb testing.TB) *KafkaCluster {
	tb.Helper()
	NeedsCluster(tb)
	c := sharedCluster(tb)
	c.inUse.Lock()
	tb.Cleanup(c.inUse.Unlock)
	Check(tb, c.Heal())
	return c
}

// Addrs returns the brokers' hosts and ports, by their ids.
func (c *KafkaCluster) Addrs() (addrs []string) {
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Heal thaws and starts every broker, and waits until all hold the groups' offsets.
func (c *KafkaCluster) Heal() error {
	var healing errgroup.Group
	for _, node := range c.Nodes {
		healing.Go(func() error {
			select {
			case <-node.Exited():
				return node.Start()
			default:
				return node.Thaw()
			}
		})
	}
	if err := healing.Wait(); err != nil {
		return err
	}
	return awaitReady(func(ctx context.Context) error {
		for _, node := range c.Nodes {
			// The first search for a coordinator creates the topic.
			if _, err := node.request(ctx, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"any"}}); err != nil {
				return err
			}
			if p, err := node.partition(ctx, "__consumer_offsets", 0); err != nil || len(p.InSync) < len(c.Nodes) {
				return errors.Join(err, fmt.Errorf("the groups' offsets are on brokers %v", p.InSync))
			}
		}
		return nil
	}, nil)
}

// CreateTopic creates a topic with a partition for each list of replicas, led by
// the first in its list. All brokers must be up. Settings are name=value.
func (c *KafkaCluster) CreateTopic(name string, replicas [][]int, settings ...string) error {
	topic := kafka.TopicConfig{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for index, ids := range replicas {
		topic.ReplicaAssignments = append(topic.ReplicaAssignments, kafka.ReplicaAssignment{Partition: index, Replicas: ids})
	}
	err := c.Nodes[0].create(topic, settings)
	for _, node := range c.Nodes[1:] {
		if err == nil {
			err = awaitReady(func(ctx context.Context) error { return node.serves(ctx, name, len(replicas)) }, nil)
		}
	}
	return err
}

// Topic is CreateTopic with a unique name, for a test.
func (c *KafkaCluster) Topic(tb testing.TB, replicas [][]int, settings ...string) string {
	tb.Helper()
	name := UniqueName("topic")
	Check(tb, c.CreateTopic(name, replicas, settings...))
	return name
}

// NoLeader is the Leader of a partition that has none.
const NoLeader = -1

// PartitionState is who serves a partition, by broker id.
type PartitionState struct {
	Leader int
	InSync []int
}

// Leader returns the id of the broker that leads a partition, or [NoLeader].
func (c *KafkaCluster) Leader(topic string, partition int) (leader int, err error) {
	err = c.Await(topic, partition, func(p PartitionState) bool { leader = p.Leader; return true })
	return leader, err
}

// Await waits until a partition's state passes a test.
func (c *KafkaCluster) Await(topic string, partition int, ok func(PartitionState) bool) error {
	return awaitReady(func(ctx context.Context) error {
		_, p, err := c.describe(ctx, topic, partition)
		if err == nil && !ok(p) {
			err = fmt.Errorf("partition %d of %s is still %+v", partition, topic, p)
		}
		return err
	}, nil)
}

// ElectUnclean waits until a partition has lost its leader, and then has a
// running replica lead it, whatever that lacks.
func (c *KafkaCluster) ElectUnclean(topic string, partition int) error {
	if err := c.Await(topic, partition, func(p PartitionState) bool { return p.Leader == NoLeader }); err != nil {
		return err
	}
	return awaitReady(func(ctx context.Context) error {
		node, p, err := c.describe(ctx, topic, partition)
		if err != nil || p.Leader != NoLeader {
			return err
		}
		res, err := node.request(ctx, &kmsg.ElectLeadersRequest{ElectionType: 1, TimeoutMillis: 2000,
			Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{int32(partition)}}}})
		return errors.Join(err, fmt.Errorf("partition %d of %s has no leader after %+v", partition, topic, res))
	}, nil)
}

// describe returns the first broker to answer, and its view of a partition.
func (c *KafkaCluster) describe(ctx context.Context, topic string, partition int) (first *Kafka, p PartitionState, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var states [len(c.Nodes)]PartitionState
	var errs [len(c.Nodes)]error
	var asking sync.WaitGroup
	for id, node := range c.Nodes {
		asking.Go(func() {
			if states[id], errs[id] = node.partition(ctx, topic, partition); errs[id] == nil {
				cancel()
			}
		})
	}
	asking.Wait()
	if id := slices.Index(errs[:], nil); id >= 0 {
		return c.Nodes[id], states[id], nil
	}
	return nil, p, errors.Join(errs[:]...)
}

func (b Broker) partition(ctx context.Context, topic string, index int) (p PartitionState, err error) {
	res, err := b.request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err != nil {
		return p, err
	}
	answer := res.(*kmsg.MetadataResponse).Topics[0]
	for _, found := range answer.Partitions {
		if int(found.Partition) == index {
			for _, id := range found.ISR {
				p.InSync = append(p.InSync, int(id))
			}
			p.Leader = int(found.Leader)
			return p, nil
		}
	}
	return p, errors.Join(fmt.Errorf("%s has no partition %d", topic, index), kerr.ErrorForCode(answer.ErrorCode))
}

// request asks this very broker, once.
func (b Broker) request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.SeedBrokers()[0].Request(ctx, req)
}

// started returns the nodes that got as far as running.
func (c *KafkaCluster) started() []*Kafka {
	return slices.DeleteFunc(append(c.Nodes[:], c.controller), func(k *Kafka) bool { return k == nil })
}

// Close kills every node and removes its files.
func (c *KafkaCluster) Close() (err error) {
	for _, node := range c.started() {
		err = errors.Join(err, node.Close())
	}
	return err
}

// Log returns the end of every node's output.
func (c *KafkaCluster) Log() string {
	var logs []string
	for _, node := range c.started() {
		logs = append(logs, node.Log())
	}
	return strings.Join(logs, "\n")
}
