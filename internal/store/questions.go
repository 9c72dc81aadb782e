package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// question is a read about one entity. Its first parameters are the entity and i,
// which is also the first column of its answers.
type question struct {
	*Statement
	// scan returns where the other columns go, and what to do with them then.
	scan func() (dest []any, take func(*entity.Snapshot) error)
}

func newQuestion(params, sql string, scan func() ([]any, func(*entity.Snapshot) error)) *question {
	return &question{NewStatement(RefParams+"i "+params, sql), scan}
}

// questions gathers reads about several entities, to be sent together.
type questions struct {
	about []*entity.Snapshot
	sets  []*Set
}

// ask returns the set to which the question's own parameters are to be added.
func (qs *questions) ask(q *question, s *entity.Snapshot) *Set {
	at := slices.IndexFunc(qs.sets, func(set *Set) bool { return set.Statement == q.Statement })
	if at < 0 {
		var i int64
		dest, take := q.scan()
		dest = append([]any{&i}, dest...)
		at, qs.sets = len(qs.sets), append(qs.sets, q.Set(0))
		qs.sets[at].Each = func(r Row) error {
			if err := r.Scan(dest...); err != nil {
				return err
			}
			return take(qs.about[i])
		}
	}
	qs.about = append(qs.about, s)
	return qs.sets[at].Ref(refOf(s)).Int(int64(len(qs.about) - 1))
}

// answer fills the snapshots in, and leaves qs empty.
func (qs *questions) answer(ctx context.Context, c Conn) (err error) {
	if len(qs.sets) > 0 {
		err = c.Run(ctx, qs.sets...)
		Recycle(qs.sets...)
	}
	*qs = questions{}
	return err
}

var (
	askWait = newQuestion("", `SELECT @i, kind, cause, head_type, stamps, head_seq, head, since, attempts, wake_at, owner,
			timed_out, overdue_at, parked, (SELECT coalesce(max(rank), 0) FROM inorder_parked WHERE`+ofEntity+narrow+`)
		FROM inorder_waits WHERE`+ofEntity, scanWait)
	askPage = newQuestion("n inline", `SELECT @i, type, seq, fingerprint, digest, rank, arrival, verdict, at,
			skips, compensated, anonymous, length(envelope) + length(value),
			CASE WHEN length(envelope) + length(value) <= @inline THEN envelope END,
			CASE WHEN length(envelope) + length(value) <= @inline THEN value END
		FROM inorder_parked WHERE`+ofEntity+narrow+"ORDER BY rank, arrival LIMIT @n", scanParked)
)

// askLine asks for the wait and the first n parked events, with the bodies of up to inline bytes.
func (qs *questions) askLine(s *entity.Snapshot, n, inline int) {
	if s.Row.Waiting {
		qs.ask(askWait, s)
		qs.ask(askPage, s).Int(int64(n), int64(inline))
	}
}

func scanWait() ([]any, func(*entity.Snapshot) error) {
	var w entity.Wait
	var timedOut, parked, lastRank int64
	return []any{(*string)(&w.Kind), &w.Cause, &w.HeadType, (*string)(&w.Stamps), (*int64)(&w.HeadSeq), &w.Head, &w.Since,
			&w.Attempts, &w.WakeAt, &w.Owner, &timedOut, &w.OverdueAt, &parked, &lastRank},
		func(s *entity.Snapshot) error {
			w.TimedOut = timedOut != 0
			s.Wait, s.Parked, s.LastRank = w, parked, lastRank
			return nil
		}
}

func scanParked() ([]any, func(*entity.Snapshot) error) {
	var w entity.Waiter
	var compensated, anonymous int64
	var envelope, value []byte
	return []any{&w.Type, (*int64)(&w.Seq), &w.Fingerprint, &w.Digest, &w.Rank, &w.Arrival, &w.Verdict, &w.At,
			&w.Skips, &compensated, &anonymous, &w.Size, &envelope, &value},
		func(s *entity.Snapshot) (err error) {
			if w.Compensated, w.Anonymous, w.Body = compensated != 0, anonymous != 0, nil; envelope != nil {
				w.Body, err = ParseBody(envelope, value)
			}
			s.Page = append(s.Page, w)
			return err
		}
}

const (
	selectBlocks = "SELECT @i, reset_at, low, high, version, oldest, steps FROM inorder_history WHERE" + ofEntity + narrow
	blockOrder   = " ORDER BY reset_at, wide, high, version"
)

func scanBlock() ([]any, func(*entity.Snapshot) error) {
	var b entity.Block
	var steps []byte
	type id struct {
		of      *entity.Snapshot
		version int64
	}
	taken := map[id]bool{}
	return []any{&b.ResetAt, (*int64)(&b.Low), (*int64)(&b.High), &b.Version, &b.Oldest, &steps},
		func(s *entity.Snapshot) error {
			if taken[id{s, b.Version}] { // a block comes once for each number that it may hold
				return nil
			}
			taken[id{s, b.Version}], b.Steps = true, entity.Steps(steps)
			s.Blocks = append(s.Blocks, b)
			return checkSteps(s.Key, b.Steps)
		}
}
