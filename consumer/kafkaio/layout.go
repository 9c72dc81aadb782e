package kafkaio

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
)

// metadataAge is how long added partitions may go unused.
const metadataAge = 5 * time.Second

// layout is the metadata that a publisher last saw for a topic.
type layout struct {
	meta    *wire.Metadata
	indexes []int // 0 to n-1, as a balancer wants them
	checked time.Time
}

// currentLayout returns the layout to route by. Once a topic is known, the
// cluster is given only a moment to say whether it has changed, so that a broker
// that hangs does not hold up the partitions of the others.
func (p *Publisher) currentLayout(ctx context.Context, topic string) (layout, error) {
	p.mu.Lock()
	l, known := p.layouts[topic]
	closed, due := p.closed, known && time.Since(l.checked) > metadataAge
	if due {
		l.checked = time.Now()
		p.layouts[topic] = l
	}
	p.mu.Unlock()
	switch {
	case closed:
		return l, errClosed
	case !known:
		if err := p.learn(ctx, topic, p.firstLookups, firstContact); err != nil {
			return l, err
		}
	case due:
		ctx, cancel := context.WithTimeout(ctx, briefly)
		defer cancel()
		_ = p.learn(ctx, topic, p.lookups, describe) // a failure shows in sending
	}
	return p.lastLayout(topic), nil
}

func (p *Publisher) lastLayout(topic string) layout {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.layouts[topic]
}

// findLeaders asks again about the topics of the queues that have failed.
func (p *Publisher) findLeaders(ctx context.Context, queues []*queue) error {
	asked := map[string]bool{}
	for _, q := range queues {
		if topic := q.partition.Topic; q.err != nil && !asked[topic] {
			asked[topic] = true
			p.describing.Rotate(ctx) // a broker that is cut off from its cluster names old leaders
			if err := p.learn(ctx, topic, p.lookups, describe); err != nil {
				return err
			}
		}
	}
	return nil
}

// learn asks for a topic's layout, as one of the requests that limit allows.
func (p *Publisher) learn(ctx context.Context, topic string, limit *semaphore.Weighted,
	ask func(context.Context, *wire.Client, []string) (*wire.Metadata, error)) error {
	if err := limit.Acquire(ctx, 1); err != nil {
		return err
	}
	defer limit.Release(1)
	meta, err := ask(ctx, p.describing, []string{topic})
	if err != nil {
		return err
	}
	l := layout{meta: meta, indexes: make([]int, len(meta.Topics[topic].Leaders)), checked: time.Now()}
	for i := range l.indexes {
		l.indexes[i] = i
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.layouts[topic] = l
	return nil
}
