// Package lock provides leases: locks that expire, and that are safe to lose.
//
// A [Locker] grants a [Lease] on one or more keys and renews it until it is
// released. If renewal fails, the lease's context is cancelled before anyone
// else can have been granted the lock.
//
// That is not enough for a process that is paused between looking at its
// context and writing. So every grant also carries a [Fence], a token that
// grows with each grant of the key, and a [Guard] in the database refuses the
// writes of a former owner.
//
// This package imports no driver. Package redislock makes a Locker from Redis;
// packages pgxguard and sqlguard are the guards.
//
// A lock decides who runs, not in which order. For that, see package consumer.
package lock
