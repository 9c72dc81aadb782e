package redislock

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
)

// openFailingOver returns a Locker on a name that a managed service moves to
// another server. The former master stays up as a replica, with its connections.
func openFailingOver(t *testing.T) (l *lock.Locker, failOver func()) {
	former, next := testenv.NewRedis(t), testenv.NewRedis(t)
	var master atomic.Pointer[testenv.Redis]
	master.Store(former)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, master.Load().Addr)
	}
	l = open(t, closing(t, redis.NewClient(&redis.Options{Addr: former.Addr, Dialer: dial, PoolSize: 1})), patient)
	return l, func() {
		// It follows a port where nothing listens, and so keeps its keys.
		port, err := testenv.FreePort()
		want(t, err, nil)
		want(t, former.Client(t).Do(t.Context(), "replicaof", "127.0.0.1", port).Err(), nil)
		master.Store(next)
	}
}

func TestDemotedMasterIsLeft(t *testing.T) {
	l, failOver := openFailingOver(t)
	want(t, l.Do(t.Context(), "k", nothing), nil)
	failOver()
	want(t, l.Do(t.Context(), "k", nothing), nil)
}

func TestRefusedReleaseDoesNotHideALoss(t *testing.T) {
	l, failOver := openFailingOver(t)
	lease := acquire(t, l)
	failOver()
	want(t, lease.Release(), lock.ErrLost)
}
