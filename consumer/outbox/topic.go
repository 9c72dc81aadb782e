package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/outgoing"
)

// topic is a relay's work on one topic, done by one goroutine.
//
// Each partition has its own place in the outbox. Before that place, every record
// of the snapshot is published, on its way, or of a stuck key. So each key is sent
// from its oldest record on, and since a record is deleted only after its
// acknowledgement, the order holds even while two relays have the topic.
type topic struct {
	*session
	name    string
	news    chan news
	sent    chan outcome
	retried chan retryOutcome

	snapshot   outgoing.Snapshot
	last       int64 // the highest id in the snapshot
	partitions []*partition
	page       *page     // being shared out, or read ahead
	sending    int       // calls to the publisher that are under way
	outcomes   []outcome // of calls that have returned, not yet settled
	progress   time.Time // when a call last began or returned
	published  time.Time // when one last succeeded
	leased     time.Time

	anyStuck  bool  // a key may be stuck
	freed     int64 // how often one had been freed when the places were set
	retrying  bool
	nextRetry time.Time
}

// news says that records of the topic were committed.
type news struct {
	snapshot outgoing.Snapshot
	ids      outgoing.Span
}

func newTopic(s *session, name string) *topic {
	return &topic{session: s, name: name, news: make(chan news, 1), sent: make(chan outcome), retried: make(chan retryOutcome, 1),
		partitions: []*partition{{next: 1}}}
}

// tell is called by the poller alone. It never blocks: news that is still unread
// is merged in.
func (t *topic) tell(n news) {
	select {
	case old := <-t.news:
		n.ids = outgoing.Span{First: min(n.ids.First, old.ids.First), Last: max(n.ids.Last, old.ids.Last)}
	default:
	}
	t.news <- n
}

func (t *topic) run(ctx context.Context) {
	for pause := time.Duration(0); ctx.Err() == nil; {
		ahead := t.page
		idle, err := t.step(ctx)
		if t.page == ahead {
			t.dropPage()
		}
		switch {
		case errors.Is(err, outgoing.ErrOtherServer): // the poller will tell
			t.wait(ctx, time.After(minPause))
		case err != nil:
			t.warn(ctx, "relaying failed; messages wait and nothing is lost", "topic", t.name, "error", err)
			t.handOver(ctx)
			pause = longer(pause)
			delay.For(ctx, pause)
			t.wait(ctx, time.After(0))
		default:
			pause = 0
			t.wait(ctx, idle)
		}
	}
	t.dropPage()
	for ; t.sending > 0; t.sending-- {
		t.outcomes = append(t.outcomes, <-t.sent)
	}
	_ = t.settle(ctx) // else they are published again
	if t.retrying {
		<-t.retried
	}
}

// step does what is due. It returns when to come back, or nil if only news can
// bring more work.
func (t *topic) step(ctx context.Context) (<-chan time.Time, error) {
	if err := t.settle(ctx); err != nil {
		return nil, err
	}
	first, unfinished := t.firstDue()
	retry := t.anyStuck && !t.retrying && time.Now().After(t.nextRetry)
	patient := t.sending > 0 && time.Since(t.progress) < patientLeases*t.cfg.Lease
	if first != nil || retry || patient {
		mine, err := t.lease(ctx)
		if err != nil {
			return nil, err
		}
		if mine && retry {
			t.retrying, t.anyStuck = true, false
			go func() { t.retried <- t.retryStuck(ctx) }()
		}
		if mine && first != nil {
			return time.After(0), t.sendBatch(ctx)
		}
	}
	if unfinished || t.anyStuck {
		return time.After(t.leaseCheck()), nil
	}
	return nil, nil
}

// wait returns when until fires, or once it has taken in one piece of news or one outcome.
func (t *topic) wait(ctx context.Context, until <-chan time.Time) {
	select {
	case n := <-t.news:
		t.learn(n)
	case o := <-t.sent:
		t.returned(o)
	case o := <-t.retried:
		t.retrying, t.nextRetry = false, time.Now().Add(minRetry)
		if t.anyStuck = t.anyStuck || o.anyStuck || o.err != nil; o.err == nil {
			t.noteFreed(o.freed)
		} else {
			t.warn(ctx, "stuck keys could not be tried again", "topic", t.name, "error", o.err)
		}
	case <-until:
	case <-ctx.Done():
	}
}

func (t *topic) learn(n news) {
	t.snapshot, t.last = n.snapshot, max(t.last, n.ids.Last)
	t.goBack(n.ids.First)
}

// goBack makes every partition read again from an id.
func (t *topic) goBack(id int64) {
	for _, p := range t.partitions {
		p.next = min(p.next, id)
	}
	if t.page != nil && id <= t.page.ids.Last {
		t.dropPage()
	}
}

// noteFreed goes back to the start if a key was freed, and reports whether so.
func (t *topic) noteFreed(times int64) bool {
	if times == t.freed {
		return false
	}
	t.freed = times
	t.goBack(0)
	return true
}
