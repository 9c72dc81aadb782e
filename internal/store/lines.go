package store

import (
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

const (
	selectWaits = `SELECT @i, source, apart, kind, cause, head_type, stamps, head_seq, head, arrival, since, attempts, wake_at, owner, timed_out, overdue_at, parked,
			coalesce((SELECT rank FROM inorder_parked AS p
				WHERE p.key = w.key AND p.machine = w.machine AND p.source = w.source AND p.apart = w.apart
				ORDER BY /*mysql: p.key DESC, p.machine DESC, p.source DESC, p.apart DESC, */ rank DESC LIMIT 1), 0)
		FROM inorder_waits AS w WHERE` + ofEntity
	selectParked = `SELECT @i, type, wide, seq, fingerprint, digest, rank, arrival, verdict, at, deferred_at,
			skips, compensated, anonymous, length(envelope) + length(value),
			CASE WHEN length(envelope) + length(value) <= @inline THEN envelope END,
			CASE WHEN length(envelope) + length(value) <= @inline THEN value END
		FROM inorder_parked WHERE` + ofEntity + ofLine
	// pressingFirst orders an entity's lines as an operator would see to them.
	pressingFirst = ` ORDER BY CASE WHEN kind IN ('ready', 'queued') THEN 3 WHEN kind IN ('gap', 'deferred') THEN 2 WHEN overdue_at > 0 THEN 1 ELSE 0 END,
		overdue_at, since, source, apart LIMIT @n`
)

var (
	askWait       = newQuestion("source:bytea apart:text", selectWaits+ofLine, scanWait)
	askOtherWaits = newQuestion("n", selectWaits+"AND alike > '' ORDER BY alike, arrival LIMIT @n", scanWait)
	askWaitsAlike = newQuestion("alike:text n", selectWaits+"AND alike > '' AND alike = @alike ORDER BY arrival LIMIT @n", scanWait)

	askPressingWaits    = newQuestion("n", selectWaits+pressingFirst, scanWait)
	askPressingOfKinds  = newQuestion("kinds:text n", selectWaits+"AND (@kinds = '' OR ' ' || @kinds || ' ' LIKE '% ' || kind || ' %')"+pressingFirst, scanWait)
	askPressingOfSource = newQuestion("source:bytea n", selectWaits+ofSource+pressingFirst, scanWait)

	askPage = newQuestion("source:bytea apart:text n inline", selectParked+"ORDER BY rank, arrival LIMIT @n", scanParked)
	askBody = newQuestion("source:bytea apart:text rank arrival", "SELECT @i, rank, arrival, envelope, value FROM inorder_parked WHERE"+ofEntity+ofLine+
		"AND rank = @rank AND arrival = @arrival", scanBody)
)

func scanWait() ([]any, func(subject) error) {
	var w entity.Wait
	var source []byte
	var apart string
	var timedOut, parked, lastRank int64
	return []any{&source, &apart, (*string)(&w.Kind), &w.Cause, &w.HeadType, (*string)(&w.Stamps), (*int64)(&w.HeadSeq), &w.Head, &w.Arrival,
			&w.Since, &w.Attempts, &w.WakeAt, &w.Owner, &timedOut, &w.OverdueAt, &parked, &lastRank},
		func(s subject) error {
			w.TimedOut = timedOut != 0
			s.of.FoundWait(entity.LineID{Source: string(source), Type: apart}, &w, parked, lastRank)
			return nil
		}
}

func scanParked() ([]any, func(subject) error) {
	var w entity.Waiter
	var compensated, anonymous int64
	var wide, envelope, value []byte
	return []any{&w.Type, &wide, (*int64)(&w.Seq), &w.Fingerprint, &w.Digest, &w.Rank, &w.Arrival, &w.Verdict, &w.At, &w.DeferredAt,
			&w.Skips, &compensated, &anonymous, &w.Size, &envelope, &value},
		func(s subject) (err error) {
			w.Source, w.Wide, w.Apart = s.line.ID.Source, string(wide), s.line.ID.Type != ""
			if w.Compensated, w.Anonymous, w.Body = compensated != 0, anonymous != 0, nil; envelope != nil {
				w.Body, err = ParseBody(envelope, value)
			}
			s.line.Page = append(s.line.Page, w)
			return err
		}
}

func scanBody() ([]any, func(subject) error) {
	var slot entity.Slot
	var envelope, value []byte
	return []any{&slot.Rank, &slot.Arrival, &envelope, &value}, func(s subject) (err error) {
		if i := slices.IndexFunc(s.line.Page, func(w entity.Waiter) bool { return w.Slot == slot }); i >= 0 {
			s.line.Page[i].Body, err = ParseBody(envelope, value)
		}
		return err
	}
}
