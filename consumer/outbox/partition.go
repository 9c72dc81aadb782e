package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/outgoing"
)

const (
	batchRecords = 2000
	batchBytes   = 4 << 20
	// rowBytes is about what a row takes in memory beyond its record's bytes.
	rowBytes = 400
	// keepTogether is how long a batch waits for its slowest partition, so that one
	// read and one delete serve them all. Then the others go on without it.
	keepTogether = 500 * time.Millisecond
)

// partition is how far a relay has got with one partition of a topic.
type partition struct {
	next   int64 // the id to read from
	busy   bool  // until its outcome is settled
	served time.Time
	pause  time.Duration // not zero while it fails
	resume time.Time
}

func (p *partition) ready(now time.Time) bool { return !p.busy && !now.Before(p.resume) }

// firstDue returns the partition that can be served and has waited longest, and
// whether any has work left.
func (t *topic) firstDue() (first *partition, unfinished bool) {
	now := time.Now()
	for _, p := range t.partitions {
		unfinished = unfinished || p.busy || p.next <= t.last
		if p.next <= t.last && p.ready(now) && (first == nil || p.served.Before(first.served)) {
			first = p
		}
	}
	return first, unfinished
}

// route returns the function that gives a key's index in t.partitions.
func (t *topic) route(ctx context.Context) (func(key []byte) int, error) {
	partitioner, ok := t.cfg.Publisher.(stream.Partitioner)
	if !ok {
		return func([]byte) int { return 0 }, nil
	}
	n, of, err := partitioner.Partitions(ctx, t.name)
	if err == nil && n != len(t.partitions) { // keys have moved, so no place holds
		t.partitions = make([]*partition, n)
		for i := range t.partitions {
			t.partitions[i] = new(partition)
		}
	}
	return of, err
}

// sendBatch reads from the place of the first partition that is due, and starts
// to publish for every partition that is ready and has got at least as far.
func (t *topic) sendBatch(ctx context.Context) error {
	of, err := t.route(ctx)
	if err != nil {
		return err
	}
	first, _ := t.firstDue()
	if first == nil {
		return nil
	}
	if err := t.turnTo(ctx, first.next); err != nil || t.noteFreed(t.page.freed) {
		return err
	}
	started := t.share(t.page.rows, t.page.ids, of)
	for p, rows := range started {
		held := min(t.page.memory, sizeOf(rows))
		t.page.memory -= held
		t.start(ctx, p, rows, held)
	}
	t.dropPage()
	if t.sending == len(started) { // an earlier call may be publishing rows of the next page
		t.readAhead(ctx)
	}
	t.gather(ctx, started)
	return nil
}

// share deals out the rows that were read for ids, and moves the places past them.
func (t *topic) share(rows []outgoing.Row, ids outgoing.Span, of func([]byte) int) map[*partition][]outgoing.Row {
	now, shares := time.Now(), map[*partition][]outgoing.Row{}
	takes := func(p *partition, id int64) bool { return p.ready(now) && ids.First <= p.next && p.next <= id }
	for _, row := range rows {
		if row.Stuck {
			t.anyStuck = true
		} else if p := t.partitions[of(row.Record.Key)]; takes(p, row.ID) {
			shares[p] = append(shares[p], row)
		}
	}
	for _, p := range t.partitions {
		if takes(p, ids.Last) {
			p.next, p.served = ids.Last+1, now
		}
		if p.pause > 0 && len(shares[p]) > 1 { // one record tells whether it works again
			p.next, shares[p] = shares[p][1].ID, slices.Clone(shares[p][:1])
		}
	}
	return shares
}

func sizeOf(rows []outgoing.Row) (bytes int64) {
	for i := range rows {
		bytes += int64(rows[i].Record.Size() + rowBytes)
	}
	return bytes
}

// gather waits a while for the outcomes of those partitions that are not failing.
func (t *topic) gather(ctx context.Context, started map[*partition][]outgoing.Row) {
	awaited := map[*partition]bool{}
	for p := range started {
		if p.pause == 0 {
			awaited[p] = true
		}
	}
	for limit := time.After(keepTogether); len(awaited) > 0; {
		select {
		case o := <-t.sent:
			t.returned(o)
			delete(awaited, o.partition)
		case <-limit:
			return
		case <-ctx.Done():
			return
		}
	}
}
