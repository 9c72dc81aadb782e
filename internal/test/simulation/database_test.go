package simulation

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// database is a store that serves one seed after another, and the model's view of it.
// It has a single connection, so a task that waited while in a transaction would hang.
type database struct {
	*sqlitestore.Store
	tables   []string
	prepared map[string]*sql.Stmt
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openDatabase() *database {
	db := &database{Store: must(sqlitestore.Open(context.Background(), sqlitestore.Memory)), prepared: map[string]*sql.Stmt{}}
	db.each("CREATE TABLE effects (id integer PRIMARY KEY, key blob NOT NULL, version integer NOT NULL, what text NOT NULL)", nil, nil)
	var name string
	db.each("SELECT name FROM sqlite_schema WHERE type = 'table'", []any{&name}, func() { db.tables = append(db.tables, name) })
	for _, table := range db.tables {
		must(db.DB().Exec(fmt.Sprintf("CREATE TABLE blank_%[1]s AS SELECT * FROM %[1]s; CREATE TABLE backup_%[1]s AS SELECT * FROM %[1]s", table)))
	}
	return db
}

// copy replaces the tables that have one prefix by those that have another.
func (db *database) copy(from, to string) {
	for _, table := range db.tables {
		db.each("DELETE FROM "+to+table, nil, nil)
		db.each("INSERT INTO "+to+table+" SELECT * FROM "+from+table, nil, nil)
	}
}

// each scans a query's rows into dest, and calls fn after each.
func (db *database) each(query string, dest []any, fn func(), args ...any) {
	if db.prepared[query] == nil {
		db.prepared[query] = must(db.DB().Prepare(query))
	}
	rows := must(db.prepared[query].Query(args...))
	defer func() { check(rows.Close()) }()
	for rows.Next() {
		check(rows.Scan(dest...))
		fn()
	}
	check(rows.Err())
}

func (db *database) count(from string, args ...any) (n int) {
	db.each("SELECT count(*) FROM "+from, []any{&n}, func() {}, args...)
	return n
}

func (db *database) skippedByTimeout(key string, version int64) bool {
	return db.count("inorder_repairs WHERE key = ? AND version = ? AND reason = 'on_gap_timeout: skip'", []byte(key), version) > 0
}

// holding is what the store has of one entity.
type holding struct {
	current                          string
	version, revision, seq, resetAt  int64
	waiting, unknown, joining        bool
	wait                             string
	counted, overdueAt, latestEffect int64

	steps            []step
	parked, rejected []kept
	skips            []span
	// effects are the new ones.
	effects []effect
}

// step has no event if it is a direct transition.
type step struct {
	event                  *event
	version, seq           int64
	outcome, typ, from, to string
}

func (s step) String() string {
	return fmt.Sprintf("v%d:%d %s %s %s>%s", s.version, s.seq, s.outcome, s.typ, s.from, s.to)
}

// kept is a parked or a rejected event.
type kept struct {
	event          *event
	arrival, after int64
	hasStep        bool
	reason         string
}

// isRefusal says that it was turned away for its number.
func (k kept) isRefusal() bool { return k.reason == "conflict" || k.reason == "stale" }

func (k kept) String() string { return k.event.String() + k.reason }

type span struct{ from, to int64 }

func (s span) has(n int64) bool { return s.from <= n && n <= s.to }

// effect is a row that the service wrote, and the version of the entity that it saw.
type effect struct {
	version int64
	what    string
}

func (h *holding) isParked(e *event) bool {
	return slices.ContainsFunc(h.parked, func(k kept) bool { return k.event == e })
}

// refused says that e was turned away for its number, though it may await the hook.
func (h *holding) refused(e *event) bool {
	return slices.ContainsFunc(slices.Concat(h.parked, h.rejected), func(k kept) bool { return k.event == e && k.isRefusal() })
}

const ofDoor = " WHERE key = ?1 AND machine = '" + machineName + "' "

func (w *world) readHolding(d *door, latestEffect int64) (h holding) {
	key, packed := []byte(d.key), []byte(nil)
	addSteps := func() { // of the core, only the reader of this format is used
		for s := range entity.Steps(packed).All() {
			if s.Outcome != entity.Pruned {
				h.steps = append(h.steps, step{nil, s.Version, int64(s.Seq), s.Outcome, s.Type, s.From, s.To})
				if s.Seq != sequence.None {
					h.steps[len(h.steps)-1].event = w.eventOf(s.Fingerprint)
				}
			}
		}
	}
	w.db.each("SELECT steps FROM inorder_history"+ofDoor+"ORDER BY version", []any{&packed}, addSteps, key)
	w.db.each(`SELECT steps, state, version, revision, seq, coalesce(reset_at, 0), waiting IS 1, unknown IS 2, unknown IS 1,
			coalesce(kind, ''), coalesce(parked, 0), coalesce(overdue_at, 0)
		FROM inorder_entities LEFT JOIN inorder_waits USING (key, machine)`+ofDoor,
		[]any{&packed, &h.current, &h.version, &h.revision, &h.seq, &h.resetAt, &h.waiting, &h.unknown, &h.joining,
			&h.wait, &h.counted, &h.overdueAt}, addSteps, key)
	var k kept
	var fingerprint int64
	keep := func(list *[]kept, query string) {
		w.db.each(query, []any{&fingerprint, &k.arrival, &k.after, &k.hasStep, &k.reason}, func() {
			k.event = w.eventOf(fingerprint)
			*list = append(*list, k)
		}, key)
	}
	keep(&h.parked, "SELECT fingerprint, arrival, 0, 0, verdict FROM inorder_parked"+ofDoor+"ORDER BY source, rank, arrival")
	keep(&h.rejected, "SELECT fingerprint, arrival, after, has_step, reason FROM inorder_rejected"+ofDoor)
	var gap span
	w.db.each("SELECT from_seq, to_seq FROM inorder_skips"+ofDoor+"AND reset_at = ?2", []any{&gap.from, &gap.to},
		func() { h.skips = append(h.skips, gap) }, key, h.resetAt)
	var e effect
	h.latestEffect = latestEffect
	w.db.each("SELECT id, version, what FROM effects WHERE key = ? AND id > ? ORDER BY id", []any{&h.latestEffect, &e.version, &e.what},
		func() { h.effects = append(h.effects, e) }, key, latestEffect)
	return h
}

func (w *world) eventOf(fingerprint int64) *event {
	e := w.byFingerprint[fingerprint]
	if e == nil || e.written.IsZero() {
		panic("the store holds an event that nobody sent")
	}
	return e
}
