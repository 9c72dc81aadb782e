package testenv

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// SentinelMaster is the name under which a Sentinel knows its master.
const SentinelMaster = "main"

// Redis is a private Redis server or Sentinel. It saves nothing, so Kill and
// Start bring it back empty.
type Redis struct {
	*Process
	// Addr is its host and port.
	Addr string
	port int
}

// StartRedis starts a server. Settings are lines of redis.conf.
func StartRedis(settings ...string) (*Redis, error) {
	defaults := []string{`save ""`, "repl-diskless-sync-delay 0", "repl-diskless-load swapdb"}
	return startRedis(append(defaults, settings...))
}

// NewRedis is [StartRedis] for a test.
func NewRedis(tb testing.TB, settings ...string) *Redis {
	tb.Helper()
	r, err := StartRedis(settings...)
	return Own(tb, r, err)
}

func startRedis(settings []string, flags ...string) (*Redis, error) {
	path, err := LookPath("redis-server")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	r := &Redis{Addr: Addr(port), port: port}
	config := fmt.Sprintf("bind 127.0.0.1\nport %d\n%s\n", port, strings.Join(settings, "\n"))
	r.Process, err = StartProcess(Spec{
		Name: "redis", Path: path, Args: append([]string{"redis.conf"}, flags...),
		Setup: func(p *Process) error { return p.WriteFile("redis.conf", config) },
		Ready: Listening(r.Addr),
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Client returns a client that is closed when the test ends.
func (r *Redis) Client(tb testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr})
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

// await waits until the reply to a command, printed, contains want.
func (r *Redis) await(tb testing.TB, want string, command ...any) {
	tb.Helper()
	client := r.Client(tb)
	defer client.Close()
	Check(tb, awaitReady(func(ctx context.Context) error {
		reply, err := client.Do(ctx, command...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
			return errors.New(fmt.Sprint(command, " lacks ", want, ": ", reply))
		}
		return err
	}, r.Exited()))
}

// NewRedisReplica starts a replica of master, and waits until it has caught up.
func NewRedisReplica(tb testing.TB, master *Redis) *Redis {
	tb.Helper()
	replica := NewRedis(tb, fmt.Sprintf("replicaof 127.0.0.1 %d", master.port))
	replica.await(tb, "master_link_status:up", "info", "replication")
	return replica
}

// NewRedisSentinel starts a Sentinel that alone decides on a failover, and
// waits until it could promote a replica of master.
func NewRedisSentinel(tb testing.TB, master *Redis) *Redis {
	tb.Helper()
	sentinel, err := startRedis([]string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1", SentinelMaster, master.port),
		fmt.Sprintf("sentinel down-after-milliseconds %s 1500", SentinelMaster),
		fmt.Sprintf("sentinel failover-timeout %s 5000", SentinelMaster),
	}, "--sentinel")
	Own(tb, sentinel, err)
	sentinel.await(tb, "master-link-status:ok", "sentinel", "replicas", SentinelMaster)
	return sentinel
}

// NewRedisSentinelOf starts a Sentinel that knows each master by its address.
func NewRedisSentinelOf(tb testing.TB, masters ...*Redis) *Redis {
	tb.Helper()
	var settings []string
	for _, master := range masters {
		settings = append(settings, fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1", master.Addr, master.port))
	}
	sentinel, err := startRedis(settings, "--sentinel")
	return Own(tb, sentinel, err)
}

// NewRedisCluster starts masters that share the slots evenly and in order, and
// waits until each of them serves.
func NewRedisCluster(tb testing.TB, masters int) []*Redis {
	tb.Helper()
	const slots = 16384
	nodes := make([]*Redis, masters)
	for i := range nodes {
		nodes[i] = newClusterNode(tb, nodes[:i])
		client := nodes[i].Client(tb)
		Check(tb, client.ClusterAddSlotsRange(tb.Context(), i*slots/masters, (i+1)*slots/masters-1).Err())
	}
	for _, node := range nodes {
		node.await(tb, "cluster_state:ok", "cluster", "info")
	}
	return nodes
}

// NewRedisClusterReplica adds a replica of master to a cluster, and waits until
// every node knows of it.
func NewRedisClusterReplica(tb testing.TB, cluster []*Redis, master *Redis) *Redis {
	tb.Helper()
	id, err := master.Client(tb).Do(tb.Context(), "cluster", "myid").Text()
	Check(tb, err)
	replica := newClusterNode(tb, cluster)
	replica.await(tb, "OK", "cluster", "replicate", id)
	replica.await(tb, "master_link_status:up", "info", "replication")
	replica.await(tb, "cluster_state:ok", "cluster", "info") // it stands for election only if it knows its master's slots
	for _, node := range cluster {
		node.await(tb, replica.Addr, "cluster", "replicas", id)
	}
	return replica
}

func newClusterNode(tb testing.TB, peers []*Redis) *Redis {
	tb.Helper()
	bus, err := FreePort()
	Check(tb, err)
	node := NewRedis(tb, "cluster-enabled yes", "cluster-node-timeout 3000", "cluster-port "+strconv.Itoa(bus))
	for _, peer := range peers {
		Check(tb, peer.Client(tb).Do(tb.Context(), "cluster", "meet", "127.0.0.1", node.port, bus).Err())
	}
	return node
}
