package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// A deed is a row of the table effects, which nothing clears. What the service's own
// table would hold is the deeds since the last that cleared it.
const (
	did, undid      = "handled", "compensated"
	cleared, erased = "cleared", "erased"
	// The simulation writes these itself.
	removed, moved, unbound = "removed", "moved", "unbound"
)

func (s *shop) deedOf(machine, verb, key string, index int, replay bool) []any {
	return []any{[]byte(key), s.now().UnixMicro(), fmt.Sprintln(machine, verb, index, replay)}
}

// book is what the deeds say of one machine.
type book struct {
	// next is the index of each order's next event, and closed when it became final, since the last rebuild.
	next   map[*order]int
	closed map[*order]time.Time
	gone   map[*order]bool
	// These outlast a rebuild.
	ever           map[fact]bool
	forgotten      map[*order]bool
	moved, dropped bool
}

// fact is a verb that has committed for an event.
type fact struct {
	verb string
	*sale
}

func (b *book) clear() {
	b.next, b.closed, b.gone = map[*order]int{}, map[*order]time.Time{}, map[*order]bool{}
}

// reopenBooks has the model start from the first deed.
func (s *shop) reopenBooks() {
	s.books, s.sent, s.followed = map[string]*book{}, map[string]int{}, 0
	for _, name := range []string{orderMachine, reportMachine} {
		s.books[name] = &book{ever: map[fact]bool{}, forgotten: map[*order]bool{}}
		s.books[name].clear()
	}
}

// follow checks the deeds that have committed since it last did, in their order.
func (s *shop) follow() {
	var key, what string
	var at int64
	s.db.each("SELECT id, key, version, what FROM effects WHERE id > ? ORDER BY id", []any{&s.followed, &key, &at, &what}, func() {
		var machine, verb string
		var index int
		var replay bool
		must(fmt.Sscan(what, &machine, &verb, &index, &replay))
		s.tell("deed: %s %s %s %d, replay: %v", machine, verb, key, index, replay)
		s.saw(verb)
		switch b, o := s.books[machine], s.orders[key]; verb {
		case did, undid:
			s.consumed(machine, fact{verb, o.sales[index]}, replay, time.UnixMicro(at))
		case cleared:
			if b.clear(); b.moved {
				s.fail("incomplete: %s is rebuilt after a Transition", machine)
			}
		case unbound:
			b.clear()
			b.ever, b.moved, b.dropped = map[fact]bool{}, false, false
		case erased:
			b.forgotten[o] = true
		case moved:
			b.moved = true
		case removed:
			s.checkRemoval(b, o, time.UnixMicro(at), index)
		}
	}, s.followed)
}

func (s *shop) consumed(machine string, f fact, replay bool, at time.Time) {
	b, o := s.books[machine], f.order
	before := b.ever[fact{did, f.sale}] || f.verb == undid && b.ever[f]
	illegal := machine == orderMachine && !b.closed[o].IsZero()
	o.damaged = o.damaged || b.gone[o] && o.readTwiceAtOnce()
	switch {
	case b.dropped:
		s.fail("dropped: %s has %s %v", machine, f.verb, f.sale)
	case b.forgotten[o]:
		s.fail("forgotten: %s has %s %v", machine, f.verb, f.sale)
	case o.damaged:
	case f.index < b.next[o]:
		s.fail("repeated: %s has %s %v again", machine, f.verb, f.sale)
	case f.index > b.next[o]:
		s.fail("order: %s has %s %v with only %d before it", machine, f.verb, f.sale, b.next[o])
	case illegal && f.verb == did, !illegal && f.verb == undid && f.flaw != refused:
		s.fail("outcome: %s has %s %v", machine, f.verb, f.sale)
	case before && s.reportedLate: // new records may then count as later than the rebuild
	case replay && (o.jumped || o.wasRemoved && b.ever[fact{undid, f.sale}]): // nothing says that these were not handled
	case replay != before:
		s.fail("replay: %s has %s %v with Replay %v", machine, f.verb, f.sale, replay)
	}
	if s.saw(fmt.Sprint(f.verb, " with Replay ", replay)); !replay {
		s.sent[fmt.Sprint(f.verb, " ", machine, " ", f.sale)]++
	}
	if f.verb == did && !replay && b.ever[fact{undid, f.sale}] {
		s.saw("a rejected event is handled by a rebuild")
	}
	if b.next[o], b.ever[f] = max(b.next[o], f.index+1), true; f.typ == "close" && f.verb == did && machine == orderMachine {
		b.closed[o] = at
	}
}

// readTwiceAtOnce says that two owners, both from before its removal, have read a copy that came
// later than retain allows. One may drop it and let the entity go, before the other takes it for new.
func (o *order) readTwiceAtOnce() bool {
	return len(slices.DeleteFunc(slices.Clone(o.readSince), func(since time.Time) bool { return since.After(o.removedAt) })) > 1
}

func (s *shop) checkRemoval(b *book, o *order, at time.Time, parked int) {
	switch b.gone[o], o.wasRemoved, o.removedAt = true, true, at; {
	case parked > 0:
		s.fail("retain: %s is removed with %d parked events", o.key, parked)
	case b.closed[o].IsZero(), at.Sub(b.closed[o]) < retention-time.Minute:
		s.fail("retain: %s is removed at %v, and final since %v", o.key, at, b.closed[o])
	}
}

// due counts the events of an order that a clean run consumes.
func (s *shop) due(o *order) int {
	for i, e := range o.sales {
		if !e.published || e.lost || !s.fixed && (e.flaw == failing || e.flaw == misread) {
			return i
		}
	}
	return len(o.sales)
}

// undone returns what healthy consumers have yet to do, or "".
func (s *shop) undone(machines []string) string {
	s.follow()
	for i, l := range s.logs {
		if end := checkpointIn(l.entries, stream.Offset(len(l.entries)), s.topicID); l.byHand || l.committed != end {
			return fmt.Sprintf("the group is at %v in %d", l.committed, i)
		}
	}
	if s.db.count("inorder_repairs WHERE done_at = 0")+s.db.count("inorder_bindings WHERE stage NOT IN ('', 'dropped')") > 0 {
		return "a request is pending"
	}
	for _, machine := range machines {
		read := must(store.ReadProgress(context.Background(), store.DriverOf(s.db), group, machine))
		for i, l := range s.logs {
			if at := read[partitionID(i)]; int(at.Offset) < len(l.entries) {
				return fmt.Sprintf("%s is at %v in %d", machine, at, i)
			}
		}
		for _, o := range s.ordered {
			if left := s.leftOf(machine, o); left != "" {
				return left
			}
		}
	}
	return ""
}

func (s *shop) leftOf(machine string, o *order) string {
	b := s.books[machine]
	has := func(table string) bool {
		return s.db.count(table+" WHERE key = ? AND machine = ?", []byte(o.key), machine) > 0
	}
	switch closed := b.closed[o]; {
	case b.forgotten[o], o.damaged, o.jumped && !s.rewoundLast:
	case b.next[o] < s.due(o):
		return fmt.Sprintf("%s has consumed %d of the %d events of %s", machine, b.next[o], s.due(o), o.key)
	case s.prunedEarly && s.now().Sub(s.retainsSince) <= retention: // nothing may say since when it is final
	case s.retains && !closed.IsZero() && s.now().Sub(closed) > retention && !b.gone[o]:
		if !has("inorder_parked") {
			return o.key + " is not removed"
		}
		s.saw("parked events keep a final entity")
	}
	return ""
}

// checkTables is for a shop at rest.
func (s *shop) checkTables() {
	var verb, name string
	sent := map[string]int{}
	s.db.each("SELECT type, value FROM inorder_outbox", []any{&verb, &name}, func() { sent[verb+" "+name]++ })
	for _, counts := range []map[string]int{sent, s.sent} {
		for message := range counts {
			if sent[message] != s.sent[message] {
				s.fail("emitted: %q is sent %d times, not %d", message, sent[message], s.sent[message])
			}
		}
	}
	if !s.cuts && s.db.count("inorder_truncations") > 0 {
		s.fail("a truncation is on record, though no log was cut")
	}
	for _, table := range s.db.tables {
		has := func(column string) bool { return s.db.count("pragma_table_info(?) WHERE name = ?", table, column) > 0 }
		if !has("machine") {
			continue
		}
		kept := slices.Contains([]string{"inorder_bindings", "inorder_forgotten", "inorder_repairs"}, table)
		if s.dropping && !kept && s.db.count(table+" WHERE machine = ?", reportMachine) > 0 {
			s.fail("dropped: %s still has rows", table)
		}
		if has("key") {
			s.checkKeys(table)
		}
	}
}

func (s *shop) checkKeys(table string) {
	var machine, key string
	s.db.each("SELECT DISTINCT machine, key FROM "+table, []any{&machine, &key}, func() {
		switch b, o := s.books[machine], s.orders[key]; {
		case b.forgotten[o]:
			s.fail("forgotten: %s still has %s of %s", table, key, machine)
		case b.gone[o] && !o.damaged && table != "inorder_malformed":
			s.fail("retain: %s still has %s", table, key)
		}
	})
}
