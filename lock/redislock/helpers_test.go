package redislock

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

// redisKey is the lock "k" of the default resource.
const redisKey = "inorder:lock:default:k"

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

// eventually polls for a change in Redis, which has no way to signal it.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func wantNoKeys(t *testing.T, servers ...*testenv.Redis) {
	t.Helper()
	for _, server := range servers {
		client := server.Client(t)
		eventually(t, "no keys", func() bool {
			keys, err := client.Keys(t.Context(), "*").Result()
			return err == nil && len(keys) == 0
		})
	}
}

func closing[C redis.UniversalClient](t *testing.T, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func open(t *testing.T, client redis.UniversalClient, cfg lock.Config) *lock.Locker {
	t.Helper()
	l, err := New(client, cfg)
	want(t, err, nil)
	t.Cleanup(l.Close)
	return l
}

// openRedlock reaches the masters through network, or directly if it is nil.
func openRedlock(t *testing.T, masters []*testenv.Redis, network *network, cfg lock.Config) *lock.Locker {
	t.Helper()
	clients := make([]*redis.Client, len(masters))
	for i, master := range masters {
		options := &redis.Options{Addr: master.Addr}
		if network != nil {
			options.Dialer = network.dial
		}
		clients[i] = closing(t, redis.NewClient(options))
	}
	l, err := NewRedlock(clients, cfg)
	want(t, err, nil)
	t.Cleanup(l.Close)
	return l
}

func newMasters(t *testing.T) []*testenv.Redis {
	masters := make([]*testenv.Redis, 5)
	for i := range masters {
		masters[i] = testenv.NewRedis(t)
	}
	return masters
}

func each(t *testing.T, servers []*testenv.Redis, faults ...func(*testenv.Process) error) {
	t.Helper()
	for _, server := range servers {
		for _, fault := range faults {
			want(t, fault(server.Process), nil)
		}
	}
}

var kill, start = (*testenv.Process).Kill, (*testenv.Process).Start

func acquire(t *testing.T, l *lock.Locker) *lock.Lease {
	t.Helper()
	lease, err := l.Acquire(t.Context(), "k")
	want(t, err, nil)
	return lease
}

func wantHeld(t *testing.T, l *lock.Locker) {
	t.Helper()
	_, err := l.TryAcquire(t.Context(), "k")
	want(t, err, lock.ErrHeld)
}

func wantLater(t *testing.T, later, earlier *lock.Lease) {
	t.Helper()
	if a, b := later.Fences()[0].Token, earlier.Fences()[0].Token; a <= b {
		t.Fatalf("token %d after %d", a, b)
	}
}

// network puts a proxy between one client and each of the test's servers,
// including those that the client hears of from a Sentinel or a Cluster.
type network struct{ proxies map[string]*testenv.Proxy }

func newNetwork(t *testing.T, servers ...*testenv.Redis) *network {
	n := &network{map[string]*testenv.Proxy{}}
	for _, server := range servers {
		n.proxies[server.Addr] = testenv.NewProxy(t, server.Addr)
	}
	return n
}

func (n *network) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	proxy := n.proxies[addr]
	if proxy == nil {
		return nil, errors.New("not a server of this test: " + addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", proxy.Addr)
}

func (n *network) stall() {
	for _, proxy := range n.proxies {
		proxy.Stall()
	}
}

func (n *network) resume() {
	for _, proxy := range n.proxies {
		proxy.Resume()
	}
}

func inParallel(t *testing.T, n int, work func(i int) error) {
	t.Helper()
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { errs[i] = work(i) })
	}
	group.Wait()
	want(t, errors.Join(errs...), nil)
}

func nothing(context.Context, *lock.Lease) error { return nil }
