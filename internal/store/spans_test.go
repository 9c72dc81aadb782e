package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/inorder/inorder/consumer/stream"
)

const logLength = 24

// walk is a partition, a group and one machine, with the plain truth about what that has consumed.
type walk struct {
	*rand.Rand
	topicID string
	terms   [logLength]stream.Term
	group   *stream.Checkpoint
	spans   Spans
	// consumed is of the records that the log has now. owed are those that the group has read without the machine.
	consumed, owed [logLength]bool
}

func (w *walk) at(offset stream.Offset) stream.Checkpoint {
	at := stream.Checkpoint{Offset: offset, TopicID: w.topicID}
	if offset > 0 {
		at.Term = w.terms[offset-1]
	}
	return at
}

func (w *walk) between(low, high stream.Offset) stream.Offset {
	return low + stream.Offset(w.IntN(int(high-low)+1))
}

// start is an assignment to a process that has the machine. It returns what is wrong with its spans.
func (w *walk) start(offset stream.Offset) error {
	start, had, before := w.at(offset), w.group, slices.Clone(w.spans)
	current := had == nil || had.TopicID != w.topicID || !slices.Contains(w.owed[:had.Offset], true)
	after := w.spans.follow(had, start)
	switch {
	case !slices.Equal(before, w.spans):
		return fmt.Errorf("it has changed %v", before)
	case !slices.Equal(after, after.follow(&start, start)):
		return fmt.Errorf("%v change when the group starts there again", after)
	case current && !after.reach(start):
		return fmt.Errorf("%v are left behind", after)
	case !current && slices.Contains(w.owed[:offset], true) && after.reach(start):
		return fmt.Errorf("%v pass over records that it is owed", after)
	}
	if w.spans, w.group = after, &start; w.topicID == "" { // what follows may be another log's
		clear(w.consumed[offset:])
	}
	for i, s := range after {
		if s.Low > s.Offset || slices.ContainsFunc(after[:i], func(o Span) bool { return o.Low == s.Low }) {
			return fmt.Errorf("%v cannot be stored", after)
		}
	}
	for offset, consumed := range w.consumed {
		held := slices.ContainsFunc(after, func(s Span) bool { return s.Holds(stream.Offset(offset), w.terms[offset]) })
		if held != (consumed && w.topicID != "") {
			return fmt.Errorf("%v hold offset %d: %v", after, offset, held)
		}
	}
	return nil
}

// read has the machine catch up, and go on with the group to an offset.
func (w *walk) read(to stream.Offset) {
	s := w.spans.Furthest(w.group.Offset)
	if s == nil {
		w.spans = append(w.spans, Span{})
		s = &w.spans[len(w.spans)-1]
	}
	for offset := s.Low; offset < to; offset++ {
		w.consumed[offset], w.owed[offset] = true, false
	}
	if w.group = new(w.at(to)); !s.Reaches(*w.group) || s.TopicID != w.topicID {
		s.Checkpoint = *w.group
	}
}

// pass has a process that lacks the machine read to an offset.
func (w *walk) pass(to stream.Offset) {
	for offset := w.group.Offset; offset < to; offset++ {
		w.owed[offset] = !w.consumed[offset]
	}
	w.group = new(w.at(to))
}

// replace gives the log new records from an offset on.
func (w *walk) replace(from stream.Offset) {
	term := slices.Max(w.terms[:]) + 1
	for offset := from; offset < logLength; offset++ {
		w.terms[offset], w.consumed[offset], w.owed[offset] = term, false, false
	}
}

// Each walk either moves the group forward by hand or has it read without the machine. Together those
// lose records on purpose: a machine that is with its group does not look behind a jump.
func TestSpansFollowTheGroup(t *testing.T) {
	for seed := range uint64(3000) {
		w, jumps := &walk{Rand: rand.New(rand.NewPCG(seed, 0))}, seed%2 == 0
		if w.replace(0); seed%5 != 0 {
			w.topicID = "first"
		}
		var story []string
		for next := stream.Offset(0); len(story) < 12; {
			if err := w.start(next); err != nil {
				t.Fatalf("seed %d: after %q and a start at %d: %v", seed, story, next, err)
			}
			to, did := w.between(next, min(logLength, next+8)), "read"
			if !jumps && w.IntN(2) == 0 {
				w.pass(to)
				did = "pass"
			} else {
				w.read(to)
			}
			switch next = to; w.IntN(8) {
			case 0, 1:
				next = w.between(0, to)
			case 2, 3:
				if jumps {
					next = w.between(to, logLength)
				}
			case 4:
				if next = w.between(0, to); w.topicID != "" && !jumps {
					w.replace(next)
					did += ", cut,"
				}
			case 5:
				if w.topicID != "" {
					w.replace(0)
					w.topicID, next, did = w.topicID+"'", 0, did+", recreate,"
				}
			}
			story = append(story, fmt.Sprint(did, " to ", to, " then ", next))
		}
	}
}
