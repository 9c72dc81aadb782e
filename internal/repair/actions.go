package repair

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// entity is one entity, locked.
type entity struct {
	Target
	conn   store.Conn
	ref    store.Ref
	row    store.Entity
	detail store.Detail
}

const mine = " key = $1 AND machine = $2 "

func (e *entity) lock(ctx context.Context) error {
	rows := make([]store.Entity, 1)
	if err := e.conn.Run(ctx, store.LockEntities([]store.Ref{e.ref}, rows)); err != nil {
		return err
	}
	e.row = rows[0]
	details := store.NewDetails()
	details.Line(e.ref, 1, 0, &e.detail)
	return details.Read(ctx, e.conn)
}

// args puts the key and the machine first.
func (e *entity) args(rest ...any) []any {
	return append([]any{[]byte(e.ref.Key), e.ref.Machine}, rest...)
}

func (e *entity) exec(ctx context.Context, sql string, args ...any) error {
	_, err := e.conn.Exec(ctx, sql, e.args(args...)...)
	return err
}

func (e *entity) do(ctx context.Context, q request) (result string, err error) {
	switch {
	case e.row.Revision == 0:
		return "nothing: there is no such entity", nil
	case q.action == Reset:
		return e.reset(ctx)
	case q.version != e.row.Version:
		return "nothing: the entity has moved on since the request", nil
	case q.action == Skip:
		return e.skip(ctx)
	case q.action == Retry:
		return e.retry(ctx)
	}
	return fmt.Sprintf("nothing: the action %q is unknown", q.action), nil
}

func (e *entity) atGap() bool {
	return e.detail.Wait.Kind == store.WaitGap || e.detail.Wait.Kind == store.WaitOverdue
}

func (e *entity) skip(ctx context.Context) (string, error) {
	if len(e.detail.Page) == 0 {
		return "nothing: the entity waits for nothing", nil
	}
	head := e.detail.Page[0]
	if from := e.Rules.Expected(e.row.Position); e.Rules.Mode == sequence.Dense && head.Seq > from && head.Rank != store.RankFirst {
		e.row.Last = head.Seq - 1
		err := e.exec(ctx, "INSERT INTO inorder_skips VALUES ($1, $2, $3, $4, $5, $6) "+
			"ON CONFLICT (key, machine, epoch, from_seq) DO UPDATE SET to_seq = excluded.to_seq",
			e.row.Epoch, int64(from), int64(e.row.Last), e.Now)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("skipped numbers %d to %d", from, e.row.Last), e.wake(ctx, 0)
	}
	err := e.exec(ctx, "UPDATE inorder_parked SET verdict = $5 WHERE"+mine+"AND rank = $3 AND arrival = $4",
		head.Rank, head.Arrival, store.Skipped)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("gave up on the event %q", head.Type), e.wake(ctx, 0)
}

// retry tries a failing event again. Otherwise it rewinds if it can, since a
// rejection may be why the machine holds a later event.
func (e *entity) retry(ctx context.Context) (string, error) {
	switch e.detail.Wait.Kind {
	case store.WaitRetry, store.WaitHold, store.WaitReady:
		return "tried the event again", e.wake(ctx, 0)
	}
	rewound, err := e.rewind(ctx)
	switch {
	case err != nil:
		return "", err
	case rewound > 0:
		return fmt.Sprintf("rewound %d events", rewound), e.wake(ctx, rewound)
	case e.row.Waiting && !e.atGap():
		// Keeping the wait spares its violation from being counted again.
		return "tried the event again", e.exec(ctx, "UPDATE inorder_waits SET wake_at = $3 WHERE"+mine, store.WakeNow)
	}
	return "nothing: no event is held, and none was rejected since the last one applied", nil
}

const (
	parkInto = "INSERT INTO inorder_parked (key, machine, rank, arrival, seq, probe, fingerprint, at, type, verdict, envelope, value) "
	// Unnumbered events go back before those already parked, in their order.
	parkedPlace = "CASE WHEN $5 THEN 0 ELSE probe END, version - 4611686018427387904, CASE WHEN $5 THEN -1 ELSE seq END"
)

// rewind parks again the events rejected since the last one applied, and the
// ignored ones among them. It takes their history rows back; their violations stay.
func (e *entity) rewind(ctx context.Context) (int64, error) {
	var version, seq int64
	found, err := store.QueryRow(ctx, e.conn, `SELECT version, seq FROM inorder_history h
		WHERE`+mine+`AND epoch = $3 AND outcome = 'rejected' AND (seq > $4 OR $5)
			AND version > (SELECT coalesce(max(version), 0) FROM inorder_history WHERE`+mine+`AND outcome = 'applied')
		ORDER BY version LIMIT 1`, e.args(e.row.Epoch, int64(e.row.Floor), e.unnumbered()), &version, &seq)
	if !found || err != nil {
		return 0, err
	}
	last := seq - 1
	if e.Rules.Mode == sequence.Increasing {
		_, err = store.QueryRow(ctx, e.conn, "SELECT coalesce(max(seq), $5) FROM inorder_history WHERE"+mine+
			"AND epoch = $3 AND version < $4", e.args(e.row.Epoch, version, int64(max(e.row.Floor, sequence.None))), &last)
	} else if last < int64(e.Rules.First) && last > int64(e.row.Floor) {
		last = int64(sequence.None)
	}
	if err != nil {
		return 0, err
	}
	e.row.Last = sequence.Number(last)
	const since = " WHERE" + mine + "AND version >= $3"
	n, err := e.conn.Exec(ctx, parkInto+`
		SELECT key, machine, `+parkedPlace+`, probe, fingerprint, CAST($4 AS bigint), type, '', envelope, value FROM inorder_rejected`+since+`
		UNION ALL
		SELECT key, machine, `+parkedPlace+`, probe, fingerprint, CAST($4 AS bigint), type, outcome, $6, $7 FROM inorder_history`+since+`
			AND outcome = 'ignored'`, e.args(version, e.Now, e.unnumbered(), []byte("{}"), []byte("{}"))...)
	if err == nil {
		err = e.exec(ctx, "DELETE FROM inorder_rejected"+since, version)
	}
	if err == nil {
		err = e.exec(ctx, "DELETE FROM inorder_history"+since, version)
	}
	return n, err
}

func (e *entity) unnumbered() bool { return e.Rules.Mode == sequence.Arrival }

// reset starts a new numbering. The events that were rejected for bearing its
// numbers are parked again, to be applied.
func (e *entity) reset(ctx context.Context) (string, error) {
	if e.unnumbered() {
		return "nothing: the machine has no numbers", nil
	}
	reason := store.Conflict
	if e.Rules.Mode == sequence.Increasing {
		reason = store.Stale
	}
	const refused = " FROM inorder_rejected WHERE" + mine + "AND epoch = $3 AND version = 0 AND reason = $4"
	n, err := e.conn.Exec(ctx, parkInto+"SELECT key, machine, probe, arrival, seq, probe, fingerprint, CAST($5 AS bigint), type, '', envelope, value"+refused,
		e.args(e.row.Epoch, reason, e.Now)...)
	if err == nil {
		err = e.exec(ctx, "DELETE"+refused, e.row.Epoch, reason)
	}
	if err != nil {
		return "", err
	}
	e.row.Position, e.row.Epoch = sequence.Start(), max(e.Now, e.row.Epoch+1)
	_, err = store.QueryRow(ctx, e.conn, "SELECT coalesce(max(seq), -1) FROM inorder_parked WHERE"+mine, e.args(), (*int64)(&e.row.High))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("numbering starts afresh; %d rejected events are tried again", n), e.wake(ctx, n)
}

// wake writes the entity, with added more events parked, and has it drained.
func (e *entity) wake(ctx context.Context, added int64) error {
	change := store.Amend(e.ref, e.row, e.Now)
	if change.Entity.Waiting = e.row.Waiting || added > 0; change.Entity.Waiting {
		change.Wait = &store.Wait{Kind: store.WaitReady, Since: e.Now, WakeAt: store.WakeNow}
	}
	if err := e.conn.Run(ctx, store.Optimistic([]*store.Change{change})...); err != nil {
		return err
	}
	return e.exec(ctx, "UPDATE inorder_waits SET parked = parked + $3 WHERE"+mine, added)
}
