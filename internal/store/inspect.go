package store

import (
	"context"
	"strings"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// Target is an entity and one of its sources. With AnySource that is the one which most
// needs an operator: the source of its most pressing wait, or else of its latest rejection.
type Target struct {
	Key, Source string
	AnySource   bool
}

// InspectTargets reads all that decides what a repair would do, without locking. Each
// snapshot has its target's most pressing line in focus. An entity that the store lacks
// has a Row.Revision of 0.
func (es Entities) InspectTargets(ctx context.Context, targets []Target) ([]*entity.Snapshot, error) {
	snapshots := es.snapshots(keysOf(targets))
	if err := es.Run(ctx, rowsOf(readRow, snapshots)); err != nil {
		return nil, err
	}
	return snapshots, readForRepair(ctx, es, snapshots, targets, func(int) bool { return true })
}

// InspectWaits reads entities, each with its most pressing line in focus. If kinds of wait
// are given, that is among the lines which have one.
func (es Entities) InspectWaits(ctx context.Context, keys, kinds []string) ([]*entity.Snapshot, error) {
	snapshots := es.snapshots(keys)
	if err := es.Run(ctx, rowsOf(readRow, snapshots)); err != nil {
		return nil, err
	}
	var qs questions
	for _, s := range snapshots {
		qs.ask(askPressingOfKinds, s).Text(Printable(strings.Join(kinds, " "))).Int(1)
	}
	if err := qs.answer(ctx, es); err != nil {
		return nil, err
	}
	for _, s := range snapshots {
		qs.askLineInFocus(s)
	}
	return snapshots, qs.answer(ctx, es)
}

func keysOf(targets []Target) []string {
	keys := make([]string, len(targets))
	for i := range targets {
		keys[i] = targets[i].Key
	}
	return keys
}

// InspectLines reads an entity's deadlines, and up to n of its lines with their sources and
// first events, the most pressing first after its own. Focus turns the snapshot to each.
func (es Entities) InspectLines(ctx context.Context, key string, n int) (*entity.Snapshot, error) {
	s := es.snapshots([]string{key})[0]
	if err := es.Run(ctx, rowsOf(readRow, []*entity.Snapshot{s})); err != nil {
		return nil, err
	}
	var qs questions
	if qs.ask(askPressingWaits, s).Int(int64(n)); es.Machine.Table.HasDeadlines() {
		qs.ask(askDeadlines, s)
	}
	if err := qs.answer(ctx, es); err != nil {
		return nil, err
	}
	qs.askFirstEvents(s)
	return s, qs.answer(ctx, es)
}

func (qs *questions) askFirstEvents(s *entity.Snapshot) {
	for _, l := range s.Lines {
		if s.OpenLine(l.ID); l.Parked > 0 {
			qs.askOfLine(askPage, s, l).Int(1, 0)
		}
	}
	qs.askSources(s)
}

var (
	askLatestRejected = newQuestion("", "SELECT @i, source FROM inorder_rejected WHERE"+ofEntity+"ORDER BY at DESC, arrival DESC LIMIT 1",
		func() ([]any, func(subject) error) {
			var source []byte
			return []any{&source}, func(s subject) error { s.of.Focus(entity.LineID{Source: string(source)}); return nil }
		})
	askRejections = newQuestion("source:bytea reset_at", "SELECT @i, type, seq, fingerprint, arrival, after, has_step, reason FROM inorder_rejected WHERE"+
		ofEntity+ofSource+"AND reset_at = @reset_at", scanRejection)
	askSkippedTo = newQuestion("source:bytea reset_at", "SELECT @i, coalesce(max(to_seq), -1) FROM inorder_skips WHERE"+ofEntity+ofSource+"AND reset_at = @reset_at",
		func() ([]any, func(subject) error) {
			var to sequence.Number
			return []any{(*int64)(&to)}, func(s subject) error { s.source.Past.SkippedTo = to; return nil }
		})
	askLatestBlocks = newQuestion("source:bytea reset_at after", selectBlocks+`AND reset_at = @reset_at AND version >=
		(SELECT coalesce(max(version), 0) FROM inorder_history WHERE`+ofEntity+ofSource+"AND reset_at = @reset_at AND version <= @after)"+blockOrder, scanBlock)
)

func scanRejection() ([]any, func(subject) error) {
	var r entity.Rejection
	var hasStep int64
	return []any{&r.Type, (*int64)(&r.Seq), &r.Fingerprint, &r.Arrival, &r.After, &hasStep, &r.Reason}, func(s subject) error {
		r.Source, r.HasStep = s.source.Name, hasStep != 0
		s.source.Past.Rejections = append(s.source.Past.Rejections, r)
		return nil
	}
}

// readForRepair completes snapshots that have their rows.
func readForRepair(ctx context.Context, c Conn, snapshots []*entity.Snapshot, targets []Target, needsPast func(i int) bool) error {
	var qs questions
	for _, round := range []func(i int, s *entity.Snapshot){
		func(i int, s *entity.Snapshot) { qs.askFocus(s, targets[i]) },
		func(_ int, s *entity.Snapshot) { qs.askLineInFocus(s) },
		func(i int, s *entity.Snapshot) {
			if needsPast(i) {
				s.Past = &entity.Past{SkippedTo: sequence.None}
				qs.askOfSource(askRejections, s, s.Source).Int(s.ResetAt)
			}
		},
		func(_ int, s *entity.Snapshot) { qs.askSinceRejections(s) },
	} {
		for i, s := range snapshots {
			round(i, s)
		}
		if err := qs.answer(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (qs *questions) askFocus(s *entity.Snapshot, t Target) {
	s.Focus(entity.LineID{Source: t.Source})
	if s.Row.Timed {
		qs.ask(askDeadlines, s)
	}
	if t.AnySource && s.Row.Sources != "" {
		qs.ask(askLatestRejected, s)
	}
	switch {
	case !s.Row.Parks():
	case t.AnySource:
		qs.ask(askPressingWaits, s).Int(1)
	default:
		qs.askOfSource(askPressingOfSource, s, s.Source).Int(1)
	}
}

// askLineInFocus turns to the line whose wait was found. It also asks for its source's main one.
func (qs *questions) askLineInFocus(s *entity.Snapshot) {
	for _, l := range s.Lines {
		if l.Parked > 0 {
			s.Focus(l.ID)
		}
	}
	if qs.askFirstEvents(s); s.ID.Type != "" {
		main := s.OpenLine(entity.LineID{Source: s.Name})
		qs.askOfLine(askWait, s, main)
		qs.askOfLine(askPage, s, main).Int(1, 0)
	}
}

func (qs *questions) askSinceRejections(s *entity.Snapshot) {
	if s.Past == nil || len(s.Past.Rejections) == 0 {
		return
	}
	first := s.Past.Rejections[0].After
	for _, r := range s.Past.Rejections {
		first = min(first, r.After)
	}
	qs.askOfSource(askSkippedTo, s, s.Source).Int(s.ResetAt)
	qs.askOfSource(askLatestBlocks, s, s.Source).Int(s.ResetAt, first)
}
