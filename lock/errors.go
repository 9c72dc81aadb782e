package lock

import "errors"

// The ways in which taking or keeping a lease fails. Match them with
// [errors.Is].
var (
	// ErrHeld means that TryAcquire found the lock taken.
	ErrHeld = errors.New("lock: held by another")
	// ErrTimeout means that the lock stayed taken for the whole wait.
	ErrTimeout = errors.New("lock: timed out waiting")
	// ErrLost means that the lease ended before it was released, so another
	// owner may have run at the same time.
	ErrLost = errors.New("lock: lease lost")
	// ErrUnavailable means that the backend gave no usable answer.
	ErrUnavailable = errors.New("lock: backend unavailable")
	// ErrFenced means that a guard has seen a later owner of the lock.
	ErrFenced = errors.New("lock: fenced out by a later owner")
	// ErrClosed means that the Locker was closed.
	ErrClosed = errors.New("lock: locker closed")
)
