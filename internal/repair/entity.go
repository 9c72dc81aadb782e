package repair

import (
	"context"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Entity is an entity with all that decides what a repair would do to it.
type Entity struct {
	store.Ref
	store.Detail
	Row     store.Entity
	Rewind  Rewind
	Refused Refused

	rules sequence.Rules
}

// Rewind is the run of consumed events that a retry can take back: from the
// first one rejected since the last one applied or skipped over.
type Rewind struct {
	// Events is 0 if there is none.
	Events int64
	// Version and Seq are the first one's.
	Version int64
	Seq     sequence.Number
	// before is the highest number that history holds before it.
	before sequence.Number
}

// Refused is the run of events that a restarted numbering would explain: those
// rejected for their numbers since the last event was consumed. Once the first
// number has been refused, the run starts around there, since a new numbering
// can overtake the old one. Older refusals have other causes, and stay rejected.
type Refused struct {
	// Events is 0 if there is none.
	Events int64
	// Since is the time at which the run starts.
	Since int64
	// High is its highest number.
	High sequence.Number
	// Overtook counts the higher numbers that were consumed since, as if they
	// belonged to the old numbering, and Applied those that cannot be taken back.
	Overtook, Applied int64
	// version is the first such one's.
	version int64
}

const (
	mine    = " key = @key AND machine = @machine "
	refused = " FROM inorder_rejected WHERE" + mine + "AND epoch = @epoch AND version = 0 AND reason IN ('conflict', 'stale') "
)

var (
	readRewind = store.NewStatement(store.RefParams+"i epoch floor", `SELECT @i, r.version, r.seq,
			(SELECT count(*) FROM inorder_history WHERE`+mine+`AND version >= r.version),
			(SELECT coalesce(max(seq), -1) FROM inorder_history WHERE`+mine+`AND epoch = @epoch AND version < r.version)
		FROM (SELECT version, seq FROM inorder_rejected WHERE`+mine+`AND epoch = @epoch AND CASE
			WHEN version = 0 OR seq < 0 AND at < @floor OR seq >= 0 AND seq <= @floor THEN false
			ELSE version > (SELECT coalesce(max(version), 0) FROM inorder_history WHERE`+mine+`AND outcome = 'applied')
				AND seq > (SELECT coalesce(max(to_seq), -2) FROM inorder_skips WHERE`+mine+`AND epoch = @epoch)
			END ORDER BY version LIMIT 1) AS r`)
	readRefused = store.NewStatement(store.RefParams+"i epoch first", `SELECT @i, r.n, r.since, r.high,
			count(h.version), count(CASE WHEN h.outcome = 'applied' THEN 1 END), coalesce(min(h.version), 0)
		FROM (SELECT count(*) AS n, min(at) AS since, max(seq) AS high`+refused+`AND at >= (SELECT coalesce(max(at), 0) FROM inorder_history WHERE`+mine+`AND seq >= 0
			AND at < (SELECT coalesce(max(at), 9223372036854775807)`+refused+`AND seq = @first))) AS r
		LEFT JOIN inorder_history AS h ON`+mine+`AND h.epoch = @epoch AND h.at > r.since AND (h.seq > r.high OR h.seq < 0)
		WHERE r.n > 0 GROUP BY r.n, r.since, r.high`)
)

// Inspect reads the entities without locking them. One that the store lacks has
// a Row.Revision of 0.
func (t Target) Inspect(ctx context.Context, keys []string) ([]*Entity, error) {
	return t.inspect(ctx, t.Store, keys, func(int) bool { return true })
}

// Refs names the entities of the keys.
func (t Target) Refs(keys []string) []store.Ref {
	refs := make([]store.Ref, len(keys))
	for i, key := range keys {
		refs[i] = store.Ref{Machine: t.Machine, Key: key}
	}
	return refs
}

// inspect fills Rewind and Refused only where needsPast says so, since they may
// take a scan of the entity's history.
func (t Target) inspect(ctx context.Context, c store.Conn, keys []string, needsPast func(i int) bool) ([]*Entity, error) {
	refs, rows := t.Refs(keys), make([]store.Entity, len(keys))
	if err := c.Run(ctx, store.ReadEntities(refs, rows)); err != nil {
		return nil, err
	}
	first := sequence.None
	if t.Rules.Mode == sequence.Dense {
		first = t.Rules.First
	}
	entities := make([]*Entity, len(keys))
	details, rewinds, refusals := store.NewDetails(), readRewind.Set(len(keys)), readRefused.Set(len(keys))
	for i, row := range rows {
		e := &Entity{Ref: refs[i], Row: row, rules: t.Rules}
		if entities[i] = e; row.Waiting {
			details.Line(e.Ref, 1, 0, &e.Detail)
		}
		if needsPast(i) {
			rewinds.Ref(e.Ref).Int(int64(i), row.Epoch, int64(row.Floor))
			refusals.Ref(e.Ref).Int(int64(i), row.Epoch, int64(first))
		}
	}
	rewinds.Each = func(r store.Row) error {
		var i int
		var found Rewind
		err := r.Scan(&i, &found.Version, (*int64)(&found.Seq), &found.Events, (*int64)(&found.before))
		entities[i].Rewind = found
		return err
	}
	refusals.Each = func(r store.Row) error {
		var i int
		var found Refused
		err := r.Scan(&i, &found.Events, &found.Since, (*int64)(&found.High), &found.Overtook, &found.Applied, &found.version)
		entities[i].Refused = found
		return err
	}
	if err := details.Read(ctx, c); err != nil {
		return nil, err
	}
	return entities, c.Run(ctx, rewinds, refusals)
}

// AtGap reports whether numbers are missing before the first parked event.
func (e *Entity) AtGap() bool {
	if len(e.Page) == 0 || e.rules.Mode != sequence.Dense {
		return false
	}
	head := e.Page[0]
	return !head.Doomed() && head.Seq > e.rules.Expected(e.rules.Join(e.Row.Position, head.Seq))
}

// Missing returns the numbers that an entity at a gap waits for.
func (e *Entity) Missing() (from, to sequence.Number) {
	return e.rules.Expected(e.Row.Position), e.Page[0].Seq - 1
}

// Rewinds reports whether a retry would take consumed events back. A failing
// event is tried again instead; but a rejection may be why the machine holds a
// later event.
func (e *Entity) Rewinds() bool {
	switch e.Wait.Kind {
	case store.WaitRetry, store.WaitHold, store.WaitReady:
		return false
	}
	return e.Rewind.Events > 0
}
