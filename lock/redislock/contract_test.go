package redislock

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/locktest"
)

func runSuite(t *testing.T, servers []*testenv.Redis, connect func(*testing.T, *network, lock.Config) *lock.Locker) {
	locktest.Run(t, func(t *testing.T, cfg lock.Config) locktest.Client {
		n := newNetwork(t, servers...)
		return locktest.Client{Locker: connect(t, n, cfg), Stall: n.stall, Resume: n.resume}
	})
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	runSuite(t, []*testenv.Redis{server}, func(t *testing.T, n *network, cfg lock.Config) *lock.Locker {
		return open(t, closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: n.dial})), cfg)
	})
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	master := testenv.NewRedis(t)
	replica := testenv.NewRedisReplica(t, master)
	sentinel := testenv.NewRedisSentinel(t, master)
	runSuite(t, []*testenv.Redis{master, replica, sentinel}, func(t *testing.T, n *network, cfg lock.Config) *lock.Locker {
		return open(t, closing(t, redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: testenv.SentinelMaster, SentinelAddrs: []string{sentinel.Addr}, Dialer: n.dial,
		})), cfg)
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testenv.NewRedisCluster(t, 3)
	runSuite(t, nodes, func(t *testing.T, n *network, cfg lock.Config) *lock.Locker {
		return open(t, closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr}, Dialer: n.dial})), cfg)
	})
}

func TestRedlock(t *testing.T) {
	t.Parallel()
	for _, dead := range []int{0, 2} {
		t.Run(strconv.Itoa(dead)+"Dead", func(t *testing.T) {
			masters := newMasters(t)
			each(t, masters[:dead], kill)
			runSuite(t, masters, func(t *testing.T, n *network, cfg lock.Config) *lock.Locker {
				return openRedlock(t, masters, n, cfg)
			})
		})
	}
}

func TestRedlockOnSentinelClients(t *testing.T) {
	t.Parallel()
	servers := []*testenv.Redis{testenv.NewRedis(t), testenv.NewRedis(t), testenv.NewRedis(t)}
	sentinel := testenv.NewRedisSentinelOf(t, servers...)
	tryOn := func(masters ...int) error {
		var clients []*redis.Client
		for _, i := range masters {
			clients = append(clients, closing(t, redis.NewFailoverClient(&redis.FailoverOptions{
				MasterName: servers[i].Addr, SentinelAddrs: []string{sentinel.Addr},
			})))
		}
		l, err := NewRedlock(clients, lock.Config{})
		want(t, err, nil)
		defer l.Close()
		lease, err := l.TryAcquire(t.Context(), "k")
		if err != nil {
			return err
		}
		return lease.Release()
	}
	want(t, tryOn(0, 1, 2), nil)
	want(t, tryOn(0, 0, 0), lock.ErrHeld) // one server has one vote, however it is reached
}

func TestUserWithTheDocumentedACL(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/locks.md")
	want(t, err, nil)
	rules := regexp.MustCompile(`(?m)^ACL SETUSER (.*)$`).FindSubmatch(page)
	if rules == nil {
		t.Fatal("the page gives no ACL")
	}
	server := testenv.NewRedis(t, "user "+string(rules[1]))
	runSuite(t, []*testenv.Redis{server}, func(t *testing.T, n *network, cfg lock.Config) *lock.Locker {
		return open(t, closing(t, redis.NewClient(&redis.Options{
			Addr: server.Addr, Dialer: n.dial, Username: "inorder", Password: "PASSWORD",
		})), cfg)
	})
	admin := server.Client(t)
	t.Cleanup(func() { // after the suite's parallel tests
		denied, err := admin.ACLLog(context.Background(), 100).Result()
		want(t, err, nil)
		for _, d := range denied {
			if !strings.HasPrefix(d.Object, "client|") { // the driver's greetings, which it can do without
				t.Errorf("%s was denied", d.Object)
			}
		}
	})
}

func TestCancellationLeavesNoKeyOrGoroutine(t *testing.T) {
	masters := newMasters(t)
	before := goleak.IgnoreCurrent()
	cfg := lock.Config{TTL: time.Hour}
	for name, connect := range map[string]func(*testing.T) *lock.Locker{
		"single":  func(t *testing.T) *lock.Locker { return open(t, masters[0].Client(t), cfg) },
		"redlock": func(t *testing.T) *lock.Locker { return openRedlock(t, masters, nil, cfg) },
	} {
		t.Run(name, func(t *testing.T) {
			l := connect(t)
			inParallel(t, 8, func(i int) error {
				random := rand.New(rand.NewPCG(1, uint64(i)))
				for range 100 {
					ctx, cancel := context.WithCancel(t.Context())
					time.AfterFunc(time.Duration(random.Int64N(1e6)), cancel)
					if err := l.Do(ctx, strconv.Itoa(i%3), nothing); err != nil && !errors.Is(err, context.Canceled) {
						return err
					}
				}
				return nil
			})
			wantNoKeys(t, masters...)
		})
	}
	goleak.VerifyNone(t, before)
}

func TestNonsenseClientsAreRefused(t *testing.T) {
	server := testenv.NewRedis(t)
	a, b := server.Client(t), testenv.NewRedis(t).Client(t)
	ring := closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}}))
	for _, client := range []redis.UniversalClient{nil, (*redis.Client)(nil), ring} {
		if _, err := New(client, lock.Config{}); err == nil {
			t.Errorf("New took a %T", client)
		}
	}
	for _, masters := range [][]*redis.Client{nil, {a, b}, {a, b, nil}, {a, b, server.Client(t)}} {
		if _, err := NewRedlock(masters, lock.Config{}); err == nil {
			t.Errorf("NewRedlock took %v", masters)
		}
	}
}
