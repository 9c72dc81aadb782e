// Package rebuild works out what a rebuild reads again, and whether that would be all.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// ErrIncomplete reports a rebuild that would not bring back all that it removes.
var ErrIncomplete = errors.New("a rebuild could not be complete")

const byFile entity.Unrecorded = "file"

var unrecorded = map[entity.Unrecorded]string{
	entity.ByTransition:  "Transition has moved entities",
	entity.ByTime:        "deadlines have raised events",
	entity.ByImport:      "entities were imported, or set by OnUnseen",
	entity.ByReset:       "the numbering of entities was reset",
	entity.ByGapHook:     "the gap hook has supplied events",
	entity.ByLostRecords: "a log has lost records",
	byFile:               "events were replayed from a file",
	"old_floor":          "entities were imported or pruned before the store's upgrade",
}

// Plan returns the stretches of a rebuild that is cut now, or [ErrIncomplete] with the causes.
func Plan(ctx context.Context, es store.Entities, era *store.Era, source stream.Source, topics []string) (store.Stretches, error) {
	log, able := source.(stream.Rereader)
	switch {
	case len(topics) == 0:
		return nil, incomplete("the machine has no topic")
	case !able:
		return nil, incomplete("the source is no stream.Rereader")
	}
	ways, err := es.Unrecorded(ctx)
	if err != nil {
		return nil, err
	}
	causes := explain(ways)
	compacted, err := log.Compacted(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range compacted {
		causes = append(causes, fmt.Sprintf("topic %s is compacted, so it keeps only the latest record of a key", topic))
	}
	read, err := readOf(ctx, es, era, source.Group(), topics)
	if err != nil {
		return nil, err
	}
	starts, err := log.Starts(ctx, topics)
	if err != nil {
		return nil, err
	}
	ends, err := source.Ends(ctx, topics)
	if err != nil {
		return nil, err
	}
	stretches, missing := stretch(read, starts, ends)
	if causes = append(causes, missing...); len(causes) > 0 {
		return nil, incomplete(causes...)
	}
	return stretches, nil
}

func explain(ways []entity.Unrecorded) (causes []string) {
	for _, way := range ways {
		causes = append(causes, cmp.Or(unrecorded[way], string(way))+", and no record holds that")
	}
	return causes
}

// Recheck returns [ErrIncomplete] for what was committed after the last Plan. It looks only at the ways
// that an era fences off, so it gives the same answer once some entities have been removed.
func Recheck(ctx context.Context, es store.Entities) error {
	ways, err := es.Unrecorded(ctx)
	ways = slices.DeleteFunc(ways, func(way entity.Unrecorded) bool { return way == entity.ByLostRecords || way == byFile })
	if len(ways) > 0 {
		return incomplete(explain(ways)...)
	}
	return err
}

// readOf returns the machine's spans. One that has none yet, since the store's upgrade, has read what its group has.
func readOf(ctx context.Context, es store.Entities, era *store.Era, group string, topics []string) (store.Places, error) {
	places, err := store.Reader{Machine: es.Machine.Name, Round: era.Round}.Places(ctx, es)
	if err != nil || len(places) > 0 {
		return places, err
	}
	progress, err := store.ReadProgress(ctx, es, group, es.Machine.Name)
	for p, at := range progress {
		if at.Offset > 0 && slices.Contains(topics, p.Topic) {
			places[p] = store.Spans{{Checkpoint: at}}
		}
	}
	return places, err
}

// stretch starts each partition where the machine first did, and says which records are missing.
func stretch(read store.Places, starts store.Checkpoints, ends map[stream.Partition]stream.Offset) (stretches store.Stretches, missing []string) {
	stretches = store.Stretches{}
	for p, start := range starts {
		stretches[p] = store.Stretch{TopicID: start.TopicID, Low: start.Offset, Cut: max(start.Offset, ends[p])}
	}
	for _, p := range store.Sorted(read) {
		s, found := stretches[p]
		first := slices.IndexFunc(read[p], func(span store.Span) bool { return span.Offset > span.Low })
		switch low := read[p][max(first, 0)].Low; {
		case first >= 0 && !found:
			missing = append(missing, fmt.Sprintf("the machine has read %v, which is no longer one of its partitions", p))
		case read[p].OfAnother(s.TopicID):
			missing = append(missing, fmt.Sprintf("the topic of %v has been replaced since the machine read it", p))
		case first >= 0 && low < s.Low:
			missing = append(missing, fmt.Sprintf("the machine has read %v from offset %d, and the log now starts at %d", p, low, s.Low))
		case found:
			s.Low = min(max(s.Low, low), s.Cut)
			stretches[p] = s
		}
	}
	if n := len(missing); n > shown {
		missing = append(missing[:shown], fmt.Sprintf("%d more partitions lack records", n-shown))
	}
	return stretches, missing
}

const shown = 3

func incomplete(causes ...string) error {
	return fmt.Errorf("%w: %s", ErrIncomplete, strings.Join(causes, "; "))
}

// Short returns what logs with these ends have lost of the stretches.
func Short(stretches store.Stretches, ends map[stream.Partition]stream.Offset) (lost []stream.Truncation) {
	for _, p := range store.Sorted(stretches) {
		if end, found := ends[p]; found && end < stretches[p].Cut {
			lost = append(lost, stream.Truncation{Partition: p, From: stretches[p].Cut, To: end})
		}
	}
	return lost
}

// StartsEarlier reports whether a plan begins before an older one in any partition.
func StartsEarlier(plan, older store.Stretches) bool {
	for p, s := range plan {
		if s.Low < older[p].Low {
			return true
		}
	}
	return false
}

// Cuts returns where the stretches that have any offsets end.
func Cuts(stretches store.Stretches) store.Checkpoints {
	cuts := store.Checkpoints{}
	for p, s := range stretches {
		if s.Cut > s.Low {
			cuts[p] = stream.Checkpoint{Offset: s.Cut}
		}
	}
	return cuts
}

// Size counts the offsets in stretches.
func Size(stretches store.Stretches) int64 { return Left(stretches, nil) }

// Left counts those that are not read yet.
func Left(stretches store.Stretches, read store.Checkpoints) (n int64) {
	for p, s := range stretches {
		n += int64(max(0, s.Cut-max(s.Low, read[p].Offset)))
	}
	return n
}
