package redislock

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
)

func awaitLockOn(t *testing.T, masters []*testenv.Redis) {
	t.Helper()
	for _, master := range masters {
		client := master.Client(t)
		eventually(t, "the lock on "+master.Addr, func() bool { return client.Exists(t.Context(), redisKey).Val() == 1 })
	}
}

func TestRedlockTokensGrowAcrossQuorums(t *testing.T) {
	masters := newMasters(t)
	last := runAhead(t, masters[0].Client(t), time.Hour)
	// The second majority shares one master with the first, and not the one
	// whose clock is ahead. The others hang, and must not be waited for.
	for _, hung := range [][]int{{3, 4}, {0, 1}, {0, 2}} {
		n := newNetwork(t, masters...)
		for _, i := range hung {
			n.proxies[masters[i].Addr].Stall()
		}
		l := openRedlock(t, masters, n, lock.Config{TTL: time.Hour, MaxWait: 2 * time.Second})
		lease := acquire(t, l)
		token := lease.Fences()[0].Token
		if token <= last {
			t.Fatalf("token %d after %d", token, last)
		}
		last = token
		want(t, lease.Release(), nil)
		t.Cleanup(n.resume)
	}
}

func TestRedlockSurvivesOneMinorityAfterAnother(t *testing.T) {
	t.Parallel()
	masters := newMasters(t)
	l := openRedlock(t, masters, nil, lock.Config{TTL: 2 * time.Second, RenewEvery: 100 * time.Millisecond})
	lease := acquire(t, l)
	for _, minority := range [][]*testenv.Redis{masters[:2], masters[2:4]} {
		awaitLockOn(t, masters)
		each(t, minority, kill, start)
		wantHeld(t, openRedlock(t, masters, nil, patient))
	}
	awaitLockOn(t, masters)
	want(t, lease.Release(), nil)
	wantNoKeys(t, masters...)
}

func TestRedlockIsLostWithAMajority(t *testing.T) {
	masters := newMasters(t)
	former := acquire(t, openRedlock(t, masters, nil, lock.Config{TTL: time.Hour, RenewEvery: 50 * time.Millisecond}))
	// A renewal that falls between two of the losses saves the lease. Restarts
	// are so slow that one nearly always would.
	majority := []*redis.Client{masters[0].Client(t), masters[1].Client(t), masters[2].Client(t)}
	eventually(t, "the loss", func() bool {
		inParallel(t, len(majority), func(i int) error { return majority[i].FlushAll(t.Context()).Err() })
		_, _ = receive(t.Context(), time.Now().Add(2*time.Second), former.Context().Done())
		return former.Err() != nil
	})
	want(t, context.Cause(former.Context()), lock.ErrLost)
	current := acquire(t, openRedlock(t, masters, nil, patient))
	wantLater(t, current, former)
	want(t, former.Release(), lock.ErrLost)
	want(t, current.Release(), nil)
}

func TestRedlockWithoutAMajorityLeavesNothing(t *testing.T) {
	t.Parallel()
	masters := newMasters(t)
	each(t, masters[:3], kill)
	_, err := openRedlock(t, masters, nil, patient).Acquire(t.Context(), "k")
	want(t, err, lock.ErrUnavailable)
	wantNoKeys(t, masters[3:]...)
}

func TestRedlockWithLostReplies(t *testing.T) {
	masters := newMasters(t)
	n := newNetwork(t, masters...)
	l := openRedlock(t, masters, n, patient)
	want(t, l.Do(t.Context(), "warm", nothing), nil)
	wantNoKeys(t, masters...)
	for _, proxy := range n.proxies {
		proxy.DropReply(redisKey)
	}
	lease := acquire(t, l)
	wantHeld(t, l)
	want(t, lease.Release(), nil)
	wantNoKeys(t, masters...)
}
