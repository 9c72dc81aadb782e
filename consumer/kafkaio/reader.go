package kafkaio

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

// reader reads a generation's partitions, with one fetcher for each broker that
// leads any. A fetcher borrows its partitions' cursors for one request at a
// time, so a partition follows its leader without disturbing the others.
type reader struct {
	source *Source
	client *wire.Client
	// lost asks for fresh metadata, and moved says that it has come.
	lost, moved chan struct{}

	mu      sync.Mutex
	meta    *wire.Metadata
	cursors []*cursor
	leaders map[string]bool // the brokers that have a fetcher
}

// cursor is the state of one partition. The reader's lock guards it, except
// that the fetcher that has borrowed it may read it without.
type cursor struct {
	// Position's Term is that of the leader whose log is known to hold the trail.
	wire.Position
	trail    trail
	end      stream.Offset // as last reported to the sink
	borrowed bool
	served   time.Time // when it last got records
	notUntil time.Time
}

func newReader(s *Source, client *wire.Client) *reader {
	return &reader{source: s, client: client, lost: make(chan struct{}, 1), moved: make(chan struct{}, 1)}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// reset puts the cursors at a plan's starts.
func (r *reader) reset(p *plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.meta, r.cursors, r.leaders = p.meta, nil, map[string]bool{}
	for _, partition := range slices.SortedFunc(maps.Keys(p.starts), comparePartitions) {
		s := p.starts[partition]
		r.cursors = append(r.cursors, &cursor{trail: s.trail, end: none,
			Position: wire.Position{Partition: partition, TopicID: s.topicID, Offset: s.trail.end(), Term: s.verified}})
	}
}

func comparePartitions(a, b stream.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// trails returns what has been read, or is being delivered.
func (r *reader) trails() map[stream.Partition]trail {
	r.mu.Lock()
	defer r.mu.Unlock()
	trails := make(map[stream.Partition]trail, len(r.cursors))
	for _, c := range r.cursors {
		trails[c.Partition] = c.trail
	}
	return trails
}

// run delivers records until ctx ends, which it may ask for with end. Once it
// returns no Deliver is under way.
func (r *reader) run(ctx context.Context, deliver func(context.Context, stream.Batch) error, end func(error)) {
	var fetchers sync.WaitGroup
	defer fetchers.Wait()
	var leaderless backoff
	for ctx.Err() == nil {
		leaders, err := r.newLeaders()
		if err != nil {
			leaderless.failed("find every leader", err)
		} else {
			leaderless.succeeded("find every leader")
		}
		for _, leader := range leaders {
			f := &fetcher{reader: r, broker: leader, sink: deliver}
			fetchers.Go(func() {
				if err := f.run(ctx); err != nil {
					end(err)
				}
			})
		}
		select {
		case <-ctx.Done():
		case <-r.moved:
		}
	}
}

// watch keeps the metadata of some topics fresh, until ctx ends or check fails.
func (r *reader) watch(ctx context.Context, topics []string, check func(*wire.Metadata) error) error {
	for delay.For(ctx, minWatchPause) {
		// A broker that is cut off from its cluster goes on giving its old view.
		r.client.Rotate(ctx)
		var meta *wire.Metadata
		if err := retry(ctx, "read metadata", forever, func() (err error) {
			meta, err = r.client.Metadata(ctx, topics)
			return err
		}); err != nil {
			return err
		}
		if err := r.update(meta); err != nil {
			return err
		}
		if err := check(meta); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-r.lost:
		case <-time.After(watchInterval):
		}
	}
	return nil
}

// newLeaders returns the brokers that need a fetcher, and an error if some
// partition has no leader.
func (r *reader) newLeaders() (leaders []string, leaderless error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.cursors {
		leader, err := r.meta.Leader(c.Partition)
		if err != nil {
			leaderless = err
		} else if !r.leaders[leader] {
			r.leaders[leader] = true
			leaders = append(leaders, leader)
		}
	}
	return leaders, leaderless
}

// update takes fresh metadata, unless it shows that a topic was recreated.
func (r *reader) update(meta *wire.Metadata) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.cursors {
		topic := c.Partition.Topic
		if err := r.source.checkIdentity(topic, c.TopicID.String(), meta.Topics[topic].ID.String()); err != nil {
			return err
		}
	}
	r.meta = meta
	signal(r.moved)
	return nil
}

// borrow returns the cursors that a broker can serve now, those that have gone
// longest without records first, the metadata that says so, and its share of the
// fetch budget. If the broker leads nothing, its fetcher is struck off and the
// share is zero.
func (r *reader) borrow(broker string) (cursors []*cursor, meta *wire.Metadata, share int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, leads := time.Now(), false
	for _, c := range r.cursors {
		if leader, _ := r.meta.Leader(c.Partition); leader != broker {
			continue
		}
		leads = true
		if !c.borrowed && !now.Before(c.notUntil) {
			c.borrowed = true
			cursors = append(cursors, c)
		}
	}
	if !leads {
		delete(r.leaders, broker)
		return nil, nil, 0
	}
	slices.SortStableFunc(cursors, func(a, b *cursor) int { return a.served.Compare(b.served) })
	return cursors, r.meta, min(fetchBudget/len(r.leaders), maxFetchBytes)
}

// change runs f, which writes to borrowed cursors.
func (r *reader) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// checkRange follows up a broker's "offset out of range". It returns an error
// that covers every such partition of the topic, or nil if it can confirm none.
func (r *reader) checkRange(ctx context.Context, topic string) error {
	meta, err := describe(ctx, r.client, []string{topic})
	if err != nil {
		return nil // the fetch is tried again
	}
	offsets, verified := map[stream.Partition]stream.Offset{}, map[stream.Partition]bool{}
	var id wire.TopicID
	r.change(func() {
		for _, c := range r.cursors {
			if c.Partition.Topic == topic {
				offsets[c.Partition], id = c.Offset, c.TopicID
				verified[c.Partition] = c.Term == meta.Term(c.Partition)
			}
		}
	})
	if err := r.source.checkIdentity(topic, id.String(), meta.Topics[topic].ID.String()); err != nil {
		return err
	}
	partitions := slices.SortedFunc(maps.Keys(offsets), comparePartitions)
	// A partition that does not answer is left out.
	earliest, _ := r.client.Offsets(ctx, meta, partitions, wire.Earliest)
	latest, _ := r.client.Offsets(ctx, meta, partitions, wire.Latest)
	var indexes []int32
	var details []string
	for _, p := range partitions {
		first, hasFirst := earliest[p]
		last, hasLast := latest[p]
		// A new leader's shorter log is a truncation, which its fetcher will find.
		if hasFirst && hasLast && (offsets[p] < first || offsets[p] > last && verified[p]) {
			indexes = append(indexes, p.Index)
			details = append(details, fmt.Sprintf("partition %d is needed from %d and runs from %d to %d", p.Index, offsets[p], first, last))
		}
	}
	if indexes == nil {
		return nil
	}
	return r.source.offsetError(ErrOutOfRange, topic, indexes, strings.Join(details, "; "))
}
