package main

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer/stream"
)

// producer sends the workload. After an unclean election it sends again the
// events of which the log has no record left, and no others. So in the end the
// log holds every event, and a consumer that skips a record is not let off by a
// later copy.
type producer struct {
	*servers
	observer *observer
	workload workload

	mu sync.Mutex
	// sent has the events that a broker has acknowledged, and kept those that were
	// found in the log while all its copies were in sync.
	sent, kept eventSet
	read       offsets
	resent     int
}

func newProducer(s *servers, o *observer, w workload) *producer {
	return &producer{servers: s, observer: o, workload: w, sent: w.newSet(), kept: w.newSet(), read: offsets{}}
}

func (p *producer) send(ctx context.Context, records []stream.Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range records {
		p.sent.add(eventOf(r.Key, r.Header("seq")))
	}
	return p.publish(ctx, slices.Values(records))
}

// resend must be called while every copy of the log is in sync.
func (p *producer) resend(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.observer.readOn(ctx, door.Topics, p.read, func(r *kgo.Record) { p.kept.add(eventOf(r.Key, r.Headers[0].Value)) })
	if err != nil {
		return err
	}
	return p.publish(ctx, func(yield func(stream.Record) bool) {
		for e := range p.workload.inOrder() {
			if p.sent.has(e) && !p.kept.has(e) {
				if p.resent++; !yield(newRecord(e, p.workload.step(e).kind)) {
					return
				}
			}
		}
	})
}
