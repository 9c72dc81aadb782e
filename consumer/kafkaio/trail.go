package kafkaio

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// maxLegs keeps a trail far below what a commit's metadata may hold.
const maxLegs = 8

// trail is the way that a partition was read: where each leader's records ended.
// Set against a log's own account, it shows where the two part. Terms and ends
// both rise along it, and the first leg's term is 0, for unknown. A trail is
// never changed in place.
type trail []wire.TermEnd

// trailTo is the trail of which only the last record's term is known, if that.
func trailTo(offset stream.Offset, term stream.Term) trail {
	if term <= 0 || offset <= 0 {
		return trail{{End: offset}}
	}
	return trail{{End: offset - 1}, {Term: term, End: offset}}
}

func (t trail) end() stream.Offset { return t[len(t)-1].End }
func (t trail) term() stream.Term  { return t[len(t)-1].Term }

// extend adds records of one term, up to an offset.
func (t trail) extend(offset stream.Offset, term stream.Term) trail {
	if offset <= t.end() {
		return t
	}
	longer := make(trail, 0, len(t)+1)
	for _, leg := range t[max(0, len(t)+1-maxLegs):] {
		if len(longer) == 0 {
			leg.Term = 0
		}
		if leg.Term < term {
			longer = append(longer, leg)
		}
	}
	return append(longer, wire.TermEnd{Term: term, End: offset})
}

// upTo is the part of the trail before an offset.
func (t trail) upTo(offset stream.Offset) trail {
	i := slices.IndexFunc(t, func(leg wire.TermEnd) bool { return leg.End >= offset })
	if i < 0 {
		return t
	}
	return append(t[:i:i], wire.TermEnd{Term: t[i].Term, End: offset})
}

// within drops what a log lacks, given the log's last term that is no later than
// the trail's, and its end.
func (t trail) within(log wire.TermEnd) trail {
	if later := slices.IndexFunc(t, func(leg wire.TermEnd) bool { return leg.Term > log.Term }); later > 0 {
		t = t[:later]
	}
	if t = t.upTo(log.End); t.term() == 0 {
		return trailTo(t.end(), log.Term)
	}
	return t
}

// String is the form that [parseTrail] reads, such as "0:0 1:150 3:200".
func (t trail) String() string {
	legs := make([]string, len(t))
	for i, leg := range t {
		legs[i] = fmt.Sprintf("%d:%d", leg.Term, leg.End)
	}
	return strings.Join(legs, " ")
}

// parseTrail reads a trail that ends at offset. Any other text tells nothing.
func parseTrail(text string, offset stream.Offset) trail {
	var t trail
	for word := range strings.FieldsSeq(text) {
		var leg wire.TermEnd
		switch _, err := fmt.Sscanf(word, "%d:%d", &leg.Term, &leg.End); {
		case err != nil || leg.Term < 0 || leg.End < 0:
			return trailTo(offset, 0)
		case t == nil:
			t = trailTo(leg.End, 0)
		default:
			t = t.extend(leg.End, leg.Term)
		}
	}
	if t == nil || t.end() != offset {
		return trailTo(offset, 0)
	}
	return t
}

// verify returns as much of each trail as its partition's log holds. With an
// error it still returns those whose leaders answered.
func verify(ctx context.Context, client *wire.Client, meta *wire.Metadata, trails map[stream.Partition]trail) (held map[stream.Partition]trail, err error) {
	held = maps.Clone(trails)
	for open := slices.Collect(maps.Keys(trails)); len(open) > 0; {
		terms := map[stream.Partition]stream.Term{}
		for _, p := range open {
			terms[p] = held[p].term()
		}
		ends, failed := client.TermEnds(ctx, meta, terms)
		if failed != nil {
			err = failed
		}
		open = open[:0]
		for p, term := range terms {
			log, answered := ends[p]
			if !answered {
				delete(held, p)
				continue
			}
			// The log may lack the earlier term that the trail falls back on, too.
			if held[p] = held[p].within(log); held[p].term() < min(term, log.Term) {
				open = append(open, p)
			}
		}
	}
	return held, cmp.Or(restoreCompacted(ctx, client, meta, trails, held), err)
}

// restoreCompacted gives back the whole trail where the log has nothing in place of
// the part that it lacks, and goes on after it. A replica that has copied a compacted
// log does not know the terms of which no record was left.
func restoreCompacted(ctx context.Context, client *wire.Client, meta *wire.Metadata, trails, held map[stream.Partition]trail) error {
	short := map[stream.Partition]stream.Offset{}
	for p, part := range held {
		if part.end() < trails[p].end() {
			short[p] = part.end()
		}
	}
	next, err := client.NextBatches(ctx, meta, short)
	for p := range short {
		if first, answered := next[p]; !answered {
			delete(held, p)
		} else if first >= trails[p].end() {
			held[p] = trails[p]
		}
	}
	return err
}
