package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

// Explanation is what happened to an entity, what it waits for and what frees it.
type Explanation struct {
	Machine string `json:"machine"`
	Entity
	// Summary says in a sentence or two how the entity stands.
	Summary string `json:"summary"`
	// Wait is nil unless events are parked. Of several, it is the most pressing.
	Wait *Wait `json:"wait"`
	// Remedies are the repairs that apply, the likeliest first.
	Remedies []Remedy `json:"remedies"`
	// Timeline is oldest first. Truncated says that it leaves entries out.
	Timeline  []Entry `json:"timeline"`
	Truncated bool    `json:"truncated"`
	// Pruned says that a prune has removed earlier steps.
	Pruned bool `json:"pruned,omitempty"`

	// Parked counts the events of all its waits.
	Parked int64 `json:"parked,omitempty"`
	// Waits is set if the entity can have several, as with sources. It has the most
	// pressing of the WaitCount that there are.
	Waits     []Wait `json:"waits,omitempty"`
	WaitCount int64  `json:"wait_count,omitempty"`
	// Sources has some of the SourceCount that there are: those in Waits, and then others.
	Sources     []SourceStanding `json:"sources,omitempty"`
	SourceCount int64            `json:"source_count,omitempty"`
	// Deadlines are those of its state, the soonest first.
	Deadlines []Deadline `json:"deadlines,omitempty"`
	// DataBytes is the size of its data, which is given only with the payloads.
	DataBytes int64 `json:"data_bytes,omitempty"`
	Carried
}

// SourceStanding is how far one source of an entity has come.
type SourceStanding struct {
	Sourced
	// Seq is its last number consumed, or nil.
	Seq *sequence.Number `json:"seq"`
}

// ExplainOptions says how much [Admin.Explain] reads.
type ExplainOptions struct {
	// Limit bounds each kind of entry in the timeline: the first parked events,
	// and the latest of everything else, with no violation from before the steps.
	// It also bounds the waits and the sources. The default is 100.
	Limit int
	// Payloads adds the records of parked and rejected events, and malformed ones, and the entity's data.
	Payloads bool
	// PayloadBytes, if positive, cuts each record's value and headers, and the data, to that length.
	PayloadBytes int
}

// Explain tells an entity's story, or returns [ErrNotFound]. A key that has had only
// malformed records has a story too, but no state.
func (a *Admin) Explain(ctx context.Context, key string, opts ExplainOptions) (Explanation, error) {
	if opts.Limit < 0 {
		return Explanation{}, fmt.Errorf("%w: the limit is negative", ErrInvalid)
	}
	if key == "" {
		return Explanation{}, a.notFound(key)
	}
	limit := min(cmp.Or(opts.Limit, 100), math.MaxInt-1)
	s, err := a.entities.InspectLines(ctx, key, limit)
	if err != nil {
		return Explanation{}, err
	}
	t := timeline{
		scope:        store.Scope{Key: key, Limit: limit + 1, Bodies: opts.Payloads},
		payloadBytes: opts.PayloadBytes,
	}
	if err := t.read(ctx, a); err != nil {
		return Explanation{}, err
	}
	x := Explanation{Machine: a.entities.Machine.Name, Remedies: []Remedy{}, Timeline: t.entries, Truncated: t.truncated}
	switch {
	case s.Row.Revision == 0 && len(t.malformed) == 0:
		return Explanation{}, a.absent(ctx, key)
	case s.Row.Revision == 0:
		x.Keyed, x.Summary = keyed(key), "It has had no event."+unreadable(t.malformed)
		return x, nil
	}
	x.Entity, x.Deadlines = standingOf(s), deadlinesOf(s, waitsOf(s), t.rejections)
	if err := a.describe(ctx, &x, s, limit, opts); err != nil {
		return Explanation{}, err
	}
	if err := a.advise(ctx, &x, s, &t); err != nil {
		return Explanation{}, err
	}
	x.Pruned, err = t.pruned(ctx, a.entities, s)
	return x, err
}

// unreadable is a sentence about malformed records, which are given newest first.
func unreadable(records []store.Kept) string {
	if len(records) == 0 {
		return ""
	}
	return fmt.Sprintf(" %s with its key could not be read: %s.", words.Count(len(records), "record"), records[0].Cause)
}

func standingOf(s *entity.Snapshot) Entity {
	return Entity{keyed(s.Key), number(s.Row.Last), s.Row.State}
}

// describe adds the entity's waits, sources and data.
func (a *Admin) describe(ctx context.Context, x *Explanation, s *entity.Snapshot, limit int, opts ExplainOptions) error {
	waits, listed := waitsOf(s), map[string]bool{"": true}
	if x.DataBytes = s.DataSize; len(waits) > 0 {
		x.Wait, x.Parked = &waits[0], waits[0].Parked
	}
	if s.Row.Sources == "" && !s.Row.OthersWait && (s.DataSize == 0 || !opts.Payloads) {
		return nil
	}
	extent, err := a.entities.Extent(ctx, s)
	if err != nil {
		return err
	}
	if x.SourceCount, x.Parked = extent.Sources, extent.Parked; s.Row.OthersWait {
		x.Waits, x.WaitCount = waits, extent.Lines
	}
	list := func(name string, last sequence.Number) {
		if !listed[name] && len(x.Sources) < limit {
			listed[name], x.Sources = true, append(x.Sources, SourceStanding{sourced(name), number(last)})
		}
	}
	for _, w := range waits {
		list(string(w.Source), s.OpenSource(string(w.Source)).Last)
	}
	return a.entities.Standings(ctx, store.Scope{Key: s.Key, Limit: limit + 1, Bodies: opts.Payloads}, func(at store.Standing) error {
		if list(at.Source, at.Seq); len(at.Data) > 0 {
			x.Carried = carried(cut(at.Data, cmp.Or(max(opts.PayloadBytes, 0), len(at.Data))))
		}
		return nil
	})
}
