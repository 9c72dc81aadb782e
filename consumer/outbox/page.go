package outbox

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/outgoing"
)

// page is the rows of one batch, as they were read.
type page struct {
	ids    outgoing.Span // it has every row of the snapshot among these
	rows   []outgoing.Row
	freed  int64 // how often a stuck key had been freed by then
	memory int64 // its part of the session's
}

// read fills t.page from an id on. The caller has acquired batchBytes for it.
func (t *topic) read(ctx context.Context, first int64) (err error) {
	p := &page{ids: outgoing.Span{First: first, Last: t.last}, memory: batchBytes}
	t.page = p
	if p.rows, p.freed, err = outgoing.Oldest(ctx, t.store, t.snapshot, t.name, p.ids, batchRecords, batchBytes); err != nil {
		t.dropPage()
	} else if len(p.rows) > 0 {
		p.ids.Last = p.rows[len(p.rows)-1].ID
	}
	return err
}

// turnTo makes t.page begin at an id, unless it was read ahead from there.
func (t *topic) turnTo(ctx context.Context, first int64) error {
	if t.page != nil && t.page.ids.First == first {
		return nil
	}
	t.dropPage()
	if err := t.memory.Acquire(ctx, batchBytes); err != nil {
		return err
	}
	return t.read(ctx, first)
}

// readAhead reads the next page of a backlog while the broker works on this one,
// if all partitions are at one place. The page is good for the next step only,
// and not once a key has got stuck or a place has moved back into it.
func (t *topic) readAhead(ctx context.Context) {
	first := t.partitions[0].next
	apart := slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.next != first })
	if first <= t.last && !apart && t.memory.TryAcquire(batchBytes) {
		_ = t.read(ctx, first) // the next step meets the error again
	}
}

func (t *topic) dropPage() {
	if t.page != nil {
		t.memory.Release(t.page.memory)
		t.page = nil
	}
}
