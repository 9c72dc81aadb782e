package lock

import "context"

// Fence identifies one grant of one key. It is plain data, so it can travel
// with a request to the service that owns the resource.
type Fence struct {
	Resource string
	Key      string
	// Token grows with each grant of the key, by no fixed step.
	Token int64
	// Owner is unique to the grant.
	Owner string
}

// Guard is the record of the latest owners, kept in the database that the
// lock protects. A new owner claims its fences before it reads, and checks
// them in each transaction that writes. Packages pgxguard and sqlguard
// implement both steps.
type Guard interface {
	// Claim durably records the fences. It returns [ErrFenced] if it has seen
	// a higher token, or an equal one from another owner.
	Claim(ctx context.Context, fences ...Fence) error
}
