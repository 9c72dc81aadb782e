package store

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// nearby is how far apart two numbers may be for the blocks between them to be read too.
const nearby = 32

const (
	recallParams = "source:bytea seq fingerprint reset_at"
	itself       = " AND fingerprint = @fingerprint"
)

var (
	inLine = fmt.Sprintf("SELECT @i AS i, %d AS origin, seq, fingerprint, @reset_at AS reset_at FROM inorder_parked WHERE", entity.FromLine) +
		ofEntity + ofSource + "AND apart = '' " + "AND rank = @seq AND seq = @seq"
	inRejected = fmt.Sprintf(" UNION ALL SELECT @i, %d, seq, fingerprint, reset_at FROM inorder_rejected WHERE", entity.FromRejected) +
		ofEntity + ofSource + "AND seq = @seq" + itself
	inSkips = fmt.Sprintf(" UNION ALL SELECT @i, %d, @seq, 0, reset_at FROM inorder_skips WHERE", entity.FromSkips) +
		ofEntity + ofSource + "AND reset_at = @reset_at AND from_seq <= @seq AND to_seq >= @seq"

	// Each is one statement, so that an event on its way from one table to another
	// is seen in at least one. Neither returns more rows because many events bear
	// one number, as ties and conflicts do.
	recallDense      = newQuestion(recallParams, inLine+inRejected+inSkips, scanNote)
	recallIncreasing = newQuestion(recallParams, inLine+itself+inRejected, scanNote)
	recallUnnumbered = newQuestion("bucket fingerprint bytes:bytea", fmt.Sprintf("SELECT @i, %d, -1, @fingerprint, 0 FROM inorder_seen WHERE", entity.FromSeen)+
		ofEntity+"AND bucket = @bucket AND /*pg: position(@bytes IN fingerprints) */ /*sqlite: instr(fingerprints, @bytes) */ > 0", scanNote)

	// Blocks are in the order of their numbers, so the first past the highest is the last to read.
	askBlocks = newQuestion("source:bytea reset_at low high", selectBlocks+`AND reset_at = @reset_at AND high >= @low AND low <= @high
		AND high <= (SELECT coalesce(min(high), @high) FROM inorder_history WHERE`+ofEntity+ofSource+"AND reset_at = @reset_at AND high > @high)", scanBlock)
	askOldBlocks = newQuestion("source:bytea reset_at low high", selectBlocks+"AND reset_at < @reset_at AND high >= @low AND low <= @high", scanBlock)
)

// recall asks for all that bears on some events of a source.
func (qs *questions) recall(s *entity.Snapshot, src *entity.Source, doubts []entity.Doubt) {
	var archived, early []sequence.Number
	for _, d := range doubts {
		switch {
		case d.Seq == sequence.None:
			for bucket := range entity.Buckets(s.Row.Seen, d.Fingerprint) {
				qs.askAbout(recallUnnumbered, subject{of: s, source: src}).Int(bucket, d.Fingerprint).Bytes(binary.BigEndian.AppendUint64(nil, uint64(d.Fingerprint)))
			}
			continue
		case s.Machine.Rules.Mode == sequence.Dense:
			qs.askOfSource(recallDense, s, src).Int(int64(d.Seq), d.Fingerprint, src.ResetAt)
		default:
			qs.askOfSource(recallIncreasing, s, src).Int(int64(d.Seq), d.Fingerprint, src.ResetAt)
		}
		if d.Seq <= src.Archived {
			archived = append(archived, d.Seq)
		}
		if d.Early {
			early = append(early, d.Seq)
		}
	}
	qs.askBlocks(askBlocks, s, src, archived)
	qs.askBlocks(askOldBlocks, s, src, early)
}

func (qs *questions) askBlocks(q *question, s *entity.Snapshot, src *entity.Source, numbers []sequence.Number) {
	slices.Sort(numbers)
	for first, i := 0, 0; i < len(numbers); i++ {
		if i+1 == len(numbers) || numbers[i+1]-numbers[i] > nearby {
			qs.askOfSource(q, s, src).Int(src.ResetAt, int64(numbers[first]), int64(numbers[i]))
			first = i + 1
		}
	}
}

func scanNote() ([]any, func(subject) error) {
	var n entity.Note
	return []any{(*int64)(&n.Origin), (*int64)(&n.Seq), &n.Fingerprint, &n.ResetAt}, func(s subject) error {
		s.source.Notes = append(s.source.Notes, n)
		return nil
	}
}
