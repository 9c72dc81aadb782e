package lock

import (
	"context"
	"time"
)

// Backend keeps the locks of one [Locker], which adds renewal, re-entry, key
// order and measurement. Package locktest checks an implementation.
type Backend interface {
	// Acquire takes one key. It fails with [ErrHeld], [ErrTimeout] or
	// [ErrUnavailable], and then leaves nothing behind. It returns promptly
	// at the deadline or when ctx ends, even if the server hangs.
	Acquire(ctx context.Context, req Request) (Grant, error)
	// Close ends the backend's goroutines. No Acquire is running by then.
	Close()
}

// Request asks a [Backend] for one key.
type Request struct {
	Key string
	// Owner is unique to this request and contains no space.
	Owner string
	// Wait says whether to wait for a lock that is taken.
	Wait     bool
	Deadline time.Time
}

// Grant is a [Backend]'s answer to a [Request].
type Grant struct {
	Handle Handle
	Token  int64
	// The server keeps the lock for at least TTL after Since, which is read
	// from the local clock. A TTL below the configured one is renewed early.
	Since time.Time
	TTL   time.Duration
	// Contended says that the lock was found taken. It alone is also set
	// beside an error.
	Contended bool
}

// Handle is a granted lock. Its methods may be called concurrently. They
// return [ErrLost] if the lock is known to be gone and [ErrUnavailable] if
// nothing is known.
type Handle interface {
	// Renew keeps the lock for the configured TTL from the time of the call.
	Renew(ctx context.Context) error
	// Release frees the lock. It returns within a few seconds.
	Release() error
}
