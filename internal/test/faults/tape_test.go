package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

// tape is one partition in memory, with its group's offset.
type tape struct {
	partition stream.Partition
	// skew is how far the producer's clock is ahead.
	skew time.Duration
	id   string

	mu        sync.Mutex
	records   []stream.Record
	term      stream.Term
	committed stream.Offset
	grown     chan struct{}
}

func newTape(index int32) *tape {
	return &tape{partition: stream.Partition{Topic: "orders", Index: index}, grown: make(chan struct{})}
}

// recordOf makes an event such as "A2 pay". A third word is the member "id" of
// its payload, and so tells it from another event of that number and type.
func recordOf(event string) stream.Record {
	words := append(strings.Fields(event), "")
	key := strings.TrimRight(words[0], "0123456789")
	return stream.Record{Key: []byte(key),
		Value: fmt.Appendf(nil, `{"seq": %s, "type": %q, "id": %q}`, words[0][len(key):], words[1], words[2])}
}

// send appends events, which are delivered in one batch.
func (t *tape) send(events ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(events)
}

// elect has the leader of a term, which has none of the records, write events in their place.
func (t *tape) elect(term stream.Term, events ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.records, t.term, t.committed = nil, term, 0
	t.add(events)
}

func (t *tape) add(events []string) {
	for _, event := range events {
		r := recordOf(event)
		r.Partition, r.Offset, r.Time = t.partition, stream.Offset(len(t.records)), time.Now().Add(t.skew)
		t.records = append(t.records, r)
	}
	close(t.grown)
	t.grown = make(chan struct{})
}

func (t *tape) from(offset stream.Offset) (stream.Batch, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := stream.Offset(len(t.records))
	return stream.Batch{Partition: t.partition, Records: slices.Clone(t.records[offset:]), Next: end, End: end, Term: t.term}, t.grown
}

// seek sets the group's offset.
func (t *tape) seek(offset stream.Offset) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = offset
}

func (t *tape) offset() stream.Offset {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.committed
}

// tapeReader is one member's source. It starts at the group's offset, and
// commits as it gives the partition up.
type tapeReader struct {
	tape *tape
	// finite ends it once what is on the tape has an outcome.
	finite bool
	// moves carries a rebalance: the member's next partition, or nil for none.
	moves   chan *tape
	current atomic.Pointer[stream.Assignment]
}

func (r *tapeReader) Group() string { return "shop" }

func (r *tapeReader) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	b, _ := r.tape.from(0)
	return map[stream.Partition]stream.Offset{b.Partition: b.End}, nil
}

func (r *tapeReader) Run(ctx context.Context, _ []string, sink stream.Sink) (err error) {
	if _, err := sink.Checkpoints(ctx); err != nil {
		return err
	}
	for t := r.tape; ; {
		if t, err = r.read(ctx, sink, t); ctx.Err() != nil {
			return nil
		} else if err != nil || r.finite {
			return err
		}
	}
}

// read serves one assignment, and returns the partition of the next.
func (r *tapeReader) read(ctx context.Context, sink stream.Sink, t *tape) (*tape, error) {
	start := map[stream.Partition]stream.Checkpoint{}
	var next stream.Offset
	if t != nil {
		next = t.offset()
		start[t.partition] = stream.Checkpoint{Offset: next, TopicID: t.id}
	}
	assignment, err := sink.Assign(ctx, start)
	if err != nil {
		return nil, err
	}
	r.current.Store(&assignment)
	defer r.giveUp(ctx, assignment, t)
	for {
		var grown <-chan struct{}
		if t != nil {
			var b stream.Batch
			b, grown = t.from(next)
			if next, err = b.Next, assignment.Deliver(ctx, b); err != nil || r.finite {
				return nil, err
			}
		}
		select {
		case <-grown:
		case moved := <-r.moves:
			return moved, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *tapeReader) giveUp(ctx context.Context, assignment stream.Assignment, t *tape) {
	if !r.finite {
		var cancel func()
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
	}
	if assignment.Close(ctx); t != nil {
		t.seek(assignment.Safe()[t.partition])
	}
}

// safe is the offset that the member could commit now.
func (r *tapeReader) safe() stream.Offset {
	if assignment := r.current.Load(); assignment != nil {
		return (*assignment).Safe()[r.tape.partition]
	}
	return 0
}
