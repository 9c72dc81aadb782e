package main

import (
	"context"
	"errors"
	"math"
	"time"

	bsm "github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/redislock"
)

const (
	ttl = 10 * time.Second
	// retryEvery is for the libraries that poll. It is far below redsync's
	// default of 50 to 250ms, to their advantage.
	retryEvery = 10 * time.Millisecond
)

// locker is one process's use of a library.
type locker struct {
	do    func(ctx context.Context, key string, work func()) error
	close func()
}

type library struct {
	name string
	open func(addr string) (locker, error)
}

// libraries has ours first.
var libraries = []library{
	{"inorder", openInorder},
	{"redsync", openRedsync},
	{"bsm/redislock", openBSM},
	{"rueidislock", openRueidis},
}

// newClient has a connection for every goroutine of the widest workload.
func newClient(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64})
}

// openInorder uses the defaults, which renew the lease and issue a token.
func openInorder(addr string) (locker, error) {
	client := newClient(addr)
	l, err := redislock.New(client, lock.Config{TTL: ttl})
	return locker{
		do: func(ctx context.Context, key string, work func()) error {
			return l.Do(ctx, key, func(context.Context, *lock.Lease) error { work(); return nil })
		},
		close: func() { l.Close(); _ = client.Close() },
	}, err
}

func openRedsync(addr string) (locker, error) {
	client := newClient(addr)
	locks := redsync.New(goredis.NewPool(client))
	options := []redsync.Option{redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt32), redsync.WithRetryDelay(retryEvery)}
	return locker{
		do: func(ctx context.Context, key string, work func()) error {
			mutex := locks.NewMutex(key, options...)
			if err := mutex.LockContext(ctx); err != nil {
				return err
			}
			work()
			if ok, err := mutex.UnlockContext(ctx); !ok {
				return errors.Join(errors.New("not unlocked"), err)
			}
			return nil
		},
		close: func() { _ = client.Close() },
	}, nil
}

func openBSM(addr string) (locker, error) {
	client := newClient(addr)
	locks := bsm.New(client)
	options := &bsm.Options{RetryStrategy: bsm.LinearBackoff(retryEvery)}
	return locker{
		do: func(ctx context.Context, key string, work func()) error {
			held, err := locks.Obtain(ctx, key, ttl, options)
			if err != nil {
				return err
			}
			work()
			return held.Release(ctx)
		},
		close: func() { _ = client.Close() },
	}, nil
}

// openRueidis uses the settings that its documentation gives for speed on one
// Redis.
func openRueidis(addr string) (locker, error) {
	locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{addr}},
		KeyValidity:  ttl, KeyMajority: 1, NoLoopTracking: true,
	})
	return locker{
		do: func(ctx context.Context, key string, work func()) error {
			_, release, err := locks.WithContext(ctx, key)
			if err != nil {
				return err
			}
			work()
			release()
			return nil
		},
		close: func() { locks.Close() },
	}, err
}
