package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/consumer/stream"
)

// story is what one order's producer did, and how its events reach the topic.
type story struct {
	title    string
	events   []string // numbered from 1
	arrivals []int
	cents    int

	// What must come of it.
	state    string
	receipts int
}

var usual = []string{"create", "pay", "ship"}

var stories = []story{
	{"in order", usual, []int{1, 2, 3}, 2500, "shipped", 1},
	{"the payment is late", usual, []int{1, 3, 2}, 2500, "shipped", 1},
	{"the payment comes twice", usual, []int{1, 2, 2, 3}, 2500, "shipped", 1},
	{"cancelled after shipping", []string{"create", "pay", "ship", "cancel"}, []int{1, 2, 3, 4}, 2500, "shipped", 1},
	{"the bank times out once", usual, []int{1, 2, 3}, unlucky, "shipped", 1},
	{"the card is declined", []string{"create", "pay", "cancel"}, []int{1, 2, 3}, overLimit, "cancelled", 0},
}

// stuckStories need an operator, which gives the console something to show.
var stuckStories = []story{
	{title: "the payment is lost", events: usual, arrivals: []int{1, 3}},
	{title: "an unknown event", events: []string{"create", "gift_wrap", "pay"}, arrivals: []int{1, 2, 3}, cents: 2500},
}

func (s story) records(topic, key string) (records []stream.Record) {
	for _, seq := range s.arrivals {
		records = append(records, stream.Record{
			Partition: stream.Partition{Topic: topic},
			Key:       []byte(key),
			Value:     fmt.Appendf(nil, `{"seq": %d, "type": %q, "cents": %d}`, seq, s.events[seq-1], s.cents),
		})
	}
	return records
}

// traffic invents orders. Their keys differ from run to run, since real servers
// remember the earlier ones.
type traffic struct {
	publisher     stream.Publisher
	topic, prefix string
}

func (t traffic) key(n int) string { return fmt.Sprintf("%s%d", t.prefix, n) }

// burst publishes n orders, which take the stories in turn.
func (t traffic) burst(ctx context.Context, n int) error {
	var records []stream.Record
	for i := range n {
		records = append(records, stories[i%len(stories)].records(t.topic, t.key(i))...)
	}
	return t.publisher.Publish(ctx, records...)
}

// trickle publishes orders from number n on, most of them untroubled, until ctx ends.
func (t traffic) trickle(ctx context.Context, n int) error {
	for ticks := time.Tick(50 * time.Millisecond); ; n++ {
		s := stories[0]
		if n%200 == 0 {
			s = stuckStories[n/200%len(stuckStories)]
		} else if rand.N(5) == 0 {
			s = stories[rand.N(len(stories))]
		}
		if err := t.publisher.Publish(ctx, s.records(t.topic, t.key(n))...); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		<-ticks
	}
}
