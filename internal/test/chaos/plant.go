package main

import (
	"context"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
)

// bug is one that can be planted in the consumers, for the checker to notice.
type bug string

const (
	// earlyRelay publishes without waiting for the standby.
	earlyRelay bug = "early-relay"
	// skipRewritten passes over the new records at offsets that a truncated log
	// gives out again.
	skipRewritten bug = "skip-rewritten"
)

// skipping is an assignment with the bug skipRewritten.
type skipping struct {
	stream.Assignment
	below map[stream.Partition]stream.Offset
}

func (s skipping) Deliver(ctx context.Context, b stream.Batch) error {
	b.Records = slices.DeleteFunc(b.Records, func(r stream.Record) bool { return r.Offset < s.below[b.Partition] })
	return s.Assignment.Deliver(ctx, b)
}
