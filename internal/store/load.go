package store

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

const (
	// shortPage is enough to see what an entity waits for, and longPage is for
	// one that is draining. A load reads at most pageRows in all.
	shortPage, longPage, pageRows = 4, 500, 4000
	// inlineBody is the largest parked record that comes with its page. A larger
	// one is read when it is needed.
	inlineBody = 2 << 10
	// nearby is how far apart two numbers may be for the blocks between them to be read too.
	nearby = 32
)

// Loaded is what a load found out, beside its entities.
type Loaded struct {
	// Incarnation is as ReadIncarnation returns it.
	Incarnation int64
	// Torn has the loads that are of no use, since their entities changed meanwhile.
	Torn map[*entity.Load]bool
}

// Load reads the entities' rows, and then what else their events need. Most need
// nothing. Unless roomy, it reads as little of what is parked as it can.
func Load(ctx context.Context, c Conn, loads []*entity.Load, roomy bool) (found Loaded, err error) {
	snapshots, pages := make([]*entity.Snapshot, len(loads)), map[*entity.Load]int{}
	for i, l := range loads {
		snapshots[i] = &l.Snapshot
	}
	sets := []*Set{incarnationInto(&found.Incarnation), rowsOf(readRow, snapshots)}
	defer Recycle(sets...)
	if err := c.Run(ctx, sets...); err != nil {
		return found, err
	}
	var qs questions
	for _, l := range loads {
		if qs.recall(&l.Snapshot, l.ArrivalsInDoubt()); l.Row.Waiting {
			pages[l] = shortPage
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(loads), func(l *entity.Load) bool { return !l.Row.Waiting })
	for _, l := range waiting {
		if roomy && l.Draining {
			pages[l] = min(longPage, max(shortPage, pageRows/len(waiting)))
		}
		qs.askLine(&l.Snapshot, pages[l], int(inlineBody*Flag(roomy)))
	}
	if err := qs.answer(ctx, c); err != nil {
		return found, err
	}
	for _, l := range waiting {
		if n := int64(len(l.Page)); len(l.Page) < pages[l] || l.Parked < n { // the count was read apart
			l.Parked = n
		}
		if qs.recall(&l.Snapshot, l.ParkedInDoubt()); l.Body != nil {
			qs.ask(askBody, &l.Snapshot).Int(l.Body.Rank, l.Body.Arrival)
		}
	}
	if err := qs.answer(ctx, c); err != nil {
		return found, err
	}
	found.Torn, err = findTorn(ctx, c, loads)
	return found, err
}

func findTorn(ctx context.Context, c Conn, loads []*entity.Load) (map[*entity.Load]bool, error) {
	var doubtful []*entity.Load
	var again []*entity.Snapshot
	for _, l := range loads {
		if l.MayBeTorn() {
			doubtful, again = append(doubtful, l), append(again, &entity.Snapshot{Machine: l.Machine, Key: l.Key})
		}
	}
	if len(doubtful) == 0 {
		return nil, nil
	}
	err := c.Run(ctx, rowsOf(readRow, again))
	torn := map[*entity.Load]bool{}
	for i, l := range doubtful {
		torn[l] = again[i].Row.Revision != l.Row.Revision
	}
	return torn, err
}

const (
	recallParams = "seq fingerprint reset_at"
	itself       = " AND fingerprint = @fingerprint"
	inLine       = "SELECT @i AS i, 1 AS origin, seq, fingerprint, @reset_at AS reset_at FROM inorder_parked WHERE" + ofEntity + narrow + "AND rank = @seq AND seq = @seq"
	inRejected   = " UNION ALL SELECT @i, 2, seq, fingerprint, reset_at FROM inorder_rejected WHERE" + ofEntity + narrow + "AND seq = @seq" + itself
	inSkips      = " UNION ALL SELECT @i, 3, @seq, 0, reset_at FROM inorder_skips WHERE" + ofEntity + soleSource +
		"AND reset_at = @reset_at AND from_seq <= @seq AND to_seq >= @seq"
)

var (
	// Each is one statement, so that an event on its way from one table to another
	// is seen in at least one. Neither returns more rows because many events bear
	// one number, as ties and conflicts do.
	recallDense      = newQuestion(recallParams, inLine+inRejected+inSkips, scanNote)
	recallIncreasing = newQuestion(recallParams, inLine+itself+inRejected, scanNote)
	recallUnnumbered = newQuestion("bucket fingerprint bytes:bytea", "SELECT @i, 4, -1, @fingerprint, 0 FROM inorder_seen WHERE"+ofEntity+
		"AND bucket = @bucket AND /*pg: position(@bytes IN fingerprints) */ /*sqlite: instr(fingerprints, @bytes) */ > 0", scanNote)

	// Blocks are in the order of their numbers, so the first past the highest is the last to read.
	askBlocks = newQuestion("reset_at low high", selectBlocks+`AND reset_at = @reset_at AND high >= @low AND low <= @high
		AND high <= (SELECT coalesce(min(high), @high) FROM inorder_history WHERE`+ofEntity+narrow+"AND reset_at = @reset_at AND high > @high)", scanBlock)
	askOldBlocks = newQuestion("reset_at low high", selectBlocks+"AND reset_at < @reset_at AND high >= @low AND low <= @high", scanBlock)

	askBody = newQuestion("rank arrival", "SELECT @i, rank, arrival, envelope, value FROM inorder_parked WHERE"+ofEntity+narrow+
		"AND rank = @rank AND arrival = @arrival", scanBody)
)

// recall asks for all that bears on the events.
func (qs *questions) recall(s *entity.Snapshot, doubts iter.Seq[entity.Doubt]) {
	var archived, early []sequence.Number
	for d := range doubts {
		switch s.Machine.Rules.Mode {
		case sequence.Arrival:
			for bucket := range entity.Buckets(s.Row.Seen, d.Fingerprint) {
				qs.ask(recallUnnumbered, s).Int(bucket, d.Fingerprint).Bytes(binary.BigEndian.AppendUint64(nil, uint64(d.Fingerprint)))
			}
			continue
		case sequence.Dense:
			qs.ask(recallDense, s).Int(int64(d.Seq), d.Fingerprint, s.Row.ResetAt)
		case sequence.Increasing:
			qs.ask(recallIncreasing, s).Int(int64(d.Seq), d.Fingerprint, s.Row.ResetAt)
		}
		if d.Seq <= s.Row.Archived {
			archived = append(archived, d.Seq)
		}
		if d.Early {
			early = append(early, d.Seq)
		}
	}
	qs.askBlocks(askBlocks, s, archived)
	qs.askBlocks(askOldBlocks, s, early)
}

func (qs *questions) askBlocks(q *question, s *entity.Snapshot, numbers []sequence.Number) {
	slices.Sort(numbers)
	for first, i := 0, 0; i < len(numbers); i++ {
		if i+1 == len(numbers) || numbers[i+1]-numbers[i] > nearby {
			qs.ask(q, s).Int(s.Row.ResetAt, int64(numbers[first]), int64(numbers[i]))
			first = i + 1
		}
	}
}

func scanNote() ([]any, func(*entity.Snapshot) error) {
	var n entity.Note
	return []any{(*int64)(&n.Origin), (*int64)(&n.Seq), &n.Fingerprint, &n.ResetAt}, func(s *entity.Snapshot) error {
		s.Notes = append(s.Notes, n)
		return nil
	}
}

func scanBody() ([]any, func(*entity.Snapshot) error) {
	var slot entity.Slot
	var envelope, value []byte
	return []any{&slot.Rank, &slot.Arrival, &envelope, &value}, func(s *entity.Snapshot) (err error) {
		if i := slices.IndexFunc(s.Page, func(w entity.Waiter) bool { return w.Slot == slot }); i >= 0 {
			s.Page[i].Body, err = ParseBody(envelope, value)
		}
		return err
	}
}
