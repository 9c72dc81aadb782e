package pipeline

import (
	"context"
	"slices"
	"sync"
)

// budget is bytes of memory, handed out in the order in which they are asked for.
type budget struct {
	size int64

	mu      sync.Mutex
	used    int64
	waiting []*claim
}

type claim struct {
	bytes   int64
	granted chan struct{}
}

// take waits for room. It fails only when ctx ends.
func (b *budget) take(ctx context.Context, rt Runtime, bytes int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &claim{bytes, make(chan struct{})}
	b.change(func() { b.waiting = append(b.waiting, c) })
	if rt.Wait(ctx, c.granted, 0) {
		return nil
	}
	b.change(func() {
		if i := slices.Index(b.waiting, c); i >= 0 {
			b.waiting = slices.Delete(b.waiting, i, i+1)
		} else {
			b.used -= bytes
		}
	})
	return ctx.Err()
}

// give hands bytes back. A negative number overdraws the budget.
func (b *budget) give(bytes int64) { b.change(func() { b.used -= bytes }) }

// exhausted reports whether anyone waits for room.
func (b *budget) exhausted() (waits bool) {
	b.change(func() { waits = len(b.waiting) > 0 })
	return waits
}

// change runs fn under the lock, and then grants what there is room for.
func (b *budget) change(fn func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for fn(); len(b.waiting) > 0 && b.used+b.waiting[0].bytes <= b.size; b.waiting = b.waiting[1:] {
		b.used += b.waiting[0].bytes
		close(b.waiting[0].granted)
	}
}
