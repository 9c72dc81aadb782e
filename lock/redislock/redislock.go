// Package redislock makes a [lock.Locker] from Redis 7 or later.
//
// [New] uses one Redis: standalone, behind Sentinel, or a Cluster. Waiters are
// served in order and woken on release. [NewRedlock] uses a majority of
// independent masters.
//
// Either can grant one lock twice when Redis loses data, as it may in a
// failover or a restart. Where that would corrupt something, set
// [lock.Config.Guard], so that the database refuses the former owner.
//
// A lock is the key "inorder:lock:RESOURCE:KEY", which exists only while the
// lock is in use. Waiters listen on channels named "inorder:wake:*".
package redislock

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
)

const (
	// maxFailures is how many errors in a row end a release, or an acquire
	// that Redis has never answered. One that is already waiting keeps trying.
	maxFailures = 3
	// retryDelay separates those attempts.
	retryDelay = 25 * time.Millisecond
	// releaseTimeout bounds a release, and the farewell of Close.
	releaseTimeout = 3 * time.Second
	// withdrawTimeout is how long a failed acquire waits to see its traces
	// removed. After that, the removal goes on behind the caller's back.
	withdrawTimeout = 100 * time.Millisecond
)

// sentinelAddr is what go-redis gives as the address of every Sentinel client.
const sentinelAddr = "FailoverClient"

// New returns a Locker on one Redis. The client is a [redis.Client], from
// [redis.NewClient] or [redis.NewFailoverClient], or a [redis.ClusterClient].
// It stays the caller's, to be closed after the Locker. New does not connect.
func New(client redis.UniversalClient, cfg lock.Config) (*lock.Locker, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	return lock.New(cfg, func(cfg lock.Config) lock.Backend { return newSingle(client, cfg) })
}

// NewRedlock returns a Locker that needs a majority of three or more masters,
// none a replica of another. Waiters retry after random delays and are served
// in no particular order. The clients stay the caller's, to be closed after
// the Locker. NewRedlock does not connect.
func NewRedlock(masters []*redis.Client, cfg lock.Config) (*lock.Locker, error) {
	if len(masters) < 3 {
		return nil, fmt.Errorf("redislock: Redlock needs at least 3 masters, not %d; use New for one", len(masters))
	}
	for i, master := range masters {
		if err := checkClient(master); err != nil {
			return nil, err
		}
		addr := master.Options().Addr
		same := func(other *redis.Client) bool {
			return other == master || addr != sentinelAddr && other.Options().Addr == addr
		}
		if slices.ContainsFunc(masters[:i], same) {
			return nil, fmt.Errorf("redislock: master %q is listed twice; Redlock needs independent servers", addr)
		}
	}
	return lock.New(cfg, func(cfg lock.Config) lock.Backend { return newRedlock(masters, cfg) })
}

func checkClient(client redis.UniversalClient) error {
	switch client {
	case nil, (*redis.Client)(nil), (*redis.ClusterClient)(nil):
		return errors.New("redislock: the client is nil")
	}
	if _, ring := client.(*redis.Ring); ring {
		return errors.New("redislock: a Ring moves keys between servers and would grant a lock twice; use a Cluster or NewRedlock")
	}
	return nil
}

func keyPrefix(cfg lock.Config) string { return "inorder:lock:" + cfg.Resource + ":" }

// fresh reports whether a grant has enough of its term left to be renewed.
func fresh(since time.Time, term time.Duration) bool { return time.Since(since) < term/2 }

var (
	errNoAnswer = errors.New("no answer from Redis in time")
	errTooSlow  = errors.New("the answer from Redis took more than half the TTL")
	errNotOwner = fmt.Errorf("%w: Redis no longer has it under this owner", lock.ErrLost)
)

func unavailable(cause error) error { return fmt.Errorf("%w: %w", lock.ErrUnavailable, cause) }
