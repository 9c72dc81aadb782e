package main

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Amounts that make the bank misbehave.
const (
	overLimit = 1_000_000
	unlucky   = 1313
)

var (
	errDeclined = errors.New("the card was declined")
	errTimeout  = errors.New("the bank did not answer")
)

// bank stands in for a payment provider.
type bank struct {
	latency  time.Duration
	timedOut sync.Map // by idempotency key
}

// Capture gives the same receipt for the same key.
func (b *bank) Capture(ctx context.Context, idempotencyKey string, cents int) (receipt string, err error) {
	select {
	case <-time.After(b.latency):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	switch cents {
	case overLimit:
		return "", errDeclined
	case unlucky:
		if _, again := b.timedOut.LoadOrStore(idempotencyKey, true); !again {
			return "", errTimeout
		}
	}
	return "receipt-" + idempotencyKey[:8], nil
}
