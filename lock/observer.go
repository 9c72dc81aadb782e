package lock

import "time"

// Observer receives the measurements of row locks and leases alike. The
// resource is a class such as "stock", never a key, so that it is safe as a
// metric label. Methods are called concurrently and must not block.
type Observer interface {
	// Requested counts n requests, of which contended found the lock taken.
	Requested(resource string, n, contended int)
	// Waited reports the time from a request to its grant.
	Waited(resource string, d time.Duration)
	// Held reports the time from a grant to its release or loss.
	Held(resource string, d time.Duration)
	// TimedOut counts a wait that gave up, or a lease that ran out.
	TimedOut(resource string, cause TimeoutCause)
}

// TimeoutCause says which limit a lock ran into.
type TimeoutCause string

// The values of the cause label of lock_timeout_total.
const (
	CauseWait  TimeoutCause = "wait"
	CauseLease TimeoutCause = "lease"
)
