package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// order is one of the shop's entities. What its events come to does not depend on timing.
type order struct {
	key   string
	sales []*sale
	// spread says that its records go to any partition.
	spread bool
	// jumped says that the group was moved over its records, and damaged that a log has lost one.
	jumped, damaged, wasRemoved bool
	// resent says that an event came again on a night.
	resent bool
	// readSince has the start of each assignment that has read such a copy.
	readSince []time.Time
	removedAt time.Time
}

// sale is an event.
type sale struct {
	order            *order
	index, partition int
	typ              string
	flaw             saleFlaw
	published, lost  bool
}

// saleFlaw is what goes wrong with an event: for good if it is unreadable, or else until the service is fixed.
type saleFlaw int

const (
	flawless saleFlaw = iota
	refused
	failing
	misread
	unreadable
)

func (e *sale) String() string { return fmt.Sprintf("%s/%d:%s", e.order.key, e.index, e.typ) }

func (e *sale) record() stream.Record {
	return stream.Record{Key: []byte(e.order.key), Value: []byte(e.String())}
}

// invent makes some orders, and returns their records in the order to publish them.
// With dense numbers a few are kept back for the next day, and a few for good.
func (s *shop) invent(orders int, whole bool) (script []*sale) {
	type timed struct {
		*sale
		at float64
	}
	var all []timed
	dense := s.mode == sequence.Dense
	for range orders {
		o := &order{key: fmt.Sprint("o", len(s.ordered)), spread: dense && s.oneIn(2)}
		s.orders[o.key], s.ordered = o, append(s.ordered, o)
		home, length, start := s.roll(partitions), 1+s.roll(7), s.dice.Float64()*6
		closeAt := length - pick(s.scheduler, 0, 1, 1, 1, 2, 3)
		add := func(e *sale, at float64) { s.sales[e.String()], all = e, append(all, timed{e, at}) }
		for i := range length {
			e, at := &sale{order: o, index: i, partition: home, typ: "add"}, start+float64(i)
			if o.sales = append(o.sales, e); i == closeAt {
				e.typ = "close"
			} else if (i < closeAt || closeAt < 0) && s.oneIn(6) {
				e.flaw = pick(s.scheduler, []saleFlaw{refused, refused, failing, misread}[:map[bool]int{false: 3, true: 4}[dense]]...)
			}
			if o.spread {
				e.partition, at = s.roll(partitions), at+s.dice.Float64()*3
			}
			switch kept := dense && !whole; {
			case kept && i == closeAt+1 && i > 0 && s.oneIn(2):
				continue
			case kept && (i <= closeAt || closeAt < 0) && s.oneIn(15):
				s.sales[e.String()], s.keptBack = e, append(s.keptBack, e)
				continue
			}
			if add(e, at); s.mode != sequence.Arrival && s.oneIn(6) {
				add(e, at+s.dice.Float64()*6)
			}
		}
		if s.oneIn(4) {
			add(&sale{order: o, index: -1, partition: home, flaw: unreadable}, start+s.dice.Float64()*6)
		}
	}
	slices.SortStableFunc(all, func(a, b timed) int { return cmp.Compare(a.at, b.at) })
	for _, e := range all {
		script = append(script, e.sale)
	}
	return script
}
