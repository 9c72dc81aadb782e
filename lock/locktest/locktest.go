// Package locktest is the suite that every [lock.Backend] must pass.
package locktest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/inorder/inorder/lock"
)

// shortTTL is for the tests that wait for a lease to run out.
const shortTTL = time.Second

// Client is a Locker with its own connection to the servers under test.
type Client struct {
	*lock.Locker
	// Stall makes this client's traffic hang, without an error, until Resume.
	Stall, Resume func()
}

// Open returns a new client. All clients of one [Run] share the same servers.
// The suite closes the Locker.
type Open func(t *testing.T, cfg lock.Config) Client

// Run checks the promises of package lock in parallel subtests, each on a
// resource of its own.
func Run(t *testing.T, open Open) {
	for name, test := range map[string]func(*suite){
		"HoldersNeverOverlapAndTokensGrow": holdersNeverOverlap,
		"RefusalsDiffer":                   refusalsDiffer,
		"KeysAreBytes":                     keysAreBytes,
		"SeveralKeysDoNotDeadlock":         severalKeysDoNotDeadlock,
		"SeveralKeysAreAllOrNone":          severalKeysAreAllOrNone,
		"ReEntry":                          reEntry,
		"RenewalOutlastsTheTTL":            renewalOutlastsTheTTL,
		"FormerOwnerIsToldFirst":           formerOwnerIsToldFirst,
		"HungServerIsUnavailable":          hungServerIsUnavailable,
		"CancellationLeavesNothingLocked":  cancellationLeavesNothingLocked,
		"CloseEndsWaitsAndLeases":          closeEndsWaitsAndLeases,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&suite{T: t, open: open, resource: rand.Text()})
		})
	}
}

type suite struct {
	*testing.T
	open     Open
	resource string
}

// client has a TTL of an hour unless cfg sets one, so that no test passes
// because a lock that it should have freed has expired.
func (s *suite) client(cfg lock.Config) Client {
	cfg.Resource = s.resource
	if cfg.TTL == 0 {
		cfg.TTL = time.Hour
	}
	c := s.open(s.T, cfg)
	s.Cleanup(func() {
		c.Resume()
		c.Close()
	})
	return c
}

func (s *suite) acquire(ctx context.Context, c Client, keys ...string) *lock.Lease {
	s.Helper()
	lease, err := c.Acquire(ctx, keys...)
	s.want(err, nil)
	return lease
}

func (s *suite) wantHeld(c Client, key string) {
	s.Helper()
	_, err := c.TryAcquire(s.Context(), key)
	s.want(err, lock.ErrHeld)
}

func (s *suite) wantFree(c Client, key string) {
	s.Helper()
	s.want(s.acquire(s.Context(), c, key).Release(), nil)
}

// want requires err to match target, and none of the other main errors.
func (s *suite) want(err, target error) {
	s.Helper()
	if !errors.Is(err, target) {
		s.Fatalf("got %v, want %v", err, target)
	}
	for _, other := range []error{lock.ErrHeld, lock.ErrTimeout, lock.ErrLost, lock.ErrUnavailable} {
		if errors.Is(err, other) && !errors.Is(target, other) {
			s.Fatalf("%v also matches %v", err, other)
		}
	}
}

func token(lease *lock.Lease) int64 { return lease.Fences()[0].Token }
