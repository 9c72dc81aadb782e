package pgstore

import (
	"context"

	"github.com/inorder/inorder/internal/store"
)

// enterUser queues what comes between our statements and the handlers'.
func (b *batch) enterUser(ctx context.Context) {
	if b.serial {
		b.own(ctx, b.d.render(lockSerialSQL)).each = func(r store.Row) error { return r.Scan(&b.clock.queued) }
	}
	b.own(ctx, b.userLimits())
}

func (b *batch) userLimits() string {
	switch {
	case b.alone:
		return enterAlone
	case b.serial:
		return enterSerial
	}
	return enterShared
}

// runTogether queues the changes' ops so that one failure fails them all.
func (b *batch) runTogether(ctx context.Context, changes []*store.Change) error {
	if len(b.actions) == 0 {
		return nil
	}
	b.queue = b.queue[:0]
	for _, c := range changes {
		b.queue = append(b.queue, b.actions[c]...)
	}
	b.enterUser(ctx)
	for i, a := range b.merged(ctx, b.queue) {
		b.checkOverrun(ctx, i)
		if a.call == nil {
			b.add(a.step)
			continue
		}
		if err := b.sendQueued(ctx); err != nil {
			return err
		}
		if b.missed[a.owner] {
			continue
		}
		if err := b.call(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) sendQueued(ctx context.Context) error {
	if len(b.steps) == 0 && b.err == nil {
		return nil
	}
	return b.send(ctx)
}

func (b *batch) checkOverrun(ctx context.Context, done int) {
	if !b.alone && done > 0 && done%overrunEvery == 0 {
		b.own(ctx, b.d.render(overrunSQL))
	}
}
