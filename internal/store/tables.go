package store

import (
	"context"
	"maps"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// Scope selects the rows of a table to stream. With no Limit those are all the
// machine's, by key and oldest first. Otherwise they are the latest of one entity,
// newest first.
type Scope struct {
	Key   string
	Limit int
	// Bodies asks for the records of kept events.
	Bodies bool
}

// list adds the scope to a query that ends in a condition, with the order of each kind of scope.
func list[T any](ctx context.Context, es Entities, s Scope, sql, all, one string, scan func(Row) (T, error), fn func(T) error) error {
	if s.Limit == 0 {
		return each(ctx, es, sql+"ORDER BY "+all, scan, fn)
	}
	return each(ctx, es, sql+ofKey+"ORDER BY "+one+" LIMIT $3", scan, fn, []byte(s.Key), s.Limit)
}

// Standing is where an entity and one of its sources stand.
type Standing struct {
	Key, Source, State string
	Seq                sequence.Number
	// Wide is its position, if Seq only counts.
	Wide string
	// Sourced says that the entity has named sources.
	Sourced bool
	// Data is the entity's, if the scope asks for bodies. It comes with the unnamed source.
	Data []byte
}

// Standings streams each entity's unnamed source, and then its named ones in order. A Limit is on those of one entity.
func (es Entities) Standings(ctx context.Context, s Scope, fn func(Standing) error) error {
	data := "NULL/*pg: ::bytea */"
	if s.Bodies {
		data = "data"
	}
	if s.Limit == 0 {
		return es.standings(ctx, data, "", "", fn)
	}
	return es.standings(ctx, data, ofKey, " LIMIT $3", fn, []byte(s.Key), s.Limit)
}

func (es Entities) standings(ctx context.Context, data, filter, limit string, fn func(Standing) error, args ...any) error {
	var e Standing
	var inRow map[string]entity.Packed
	var left []string // of those, in order
	named := func(name string, packed entity.Packed) error {
		n, _, err := packed.Unpack()
		if err != nil {
			return damage(e.Key, err)
		}
		return fn(Standing{Key: e.Key, Source: name, State: e.State, Seq: n.Last, Wide: n.Wide, Sourced: true})
	}
	// before streams the row's sources that precede a name, or with none all that are left.
	before := func(name string) (err error) {
		for ; err == nil && len(left) > 0 && (name == "" || left[0] < name); left = left[1:] {
			err = named(left[0], inRow[left[0]])
		}
		return err
	}
	if err := es.query(ctx, "SELECT key, "+noBytes+"/*pg: ::bytea */ AS source, seq, state, wide, sources, "+data+" FROM inorder_entities"+ofMachine+filter+
		"UNION ALL SELECT key, source, 0, '', NULL, packed, NULL FROM inorder_sources"+ofMachine+filter+"ORDER BY 1, 2"+limit, func(r Row) (err error) {
		var row Standing
		var source, wide, packed []byte
		if row.Key, err = scanKey(r, &source, (*int64)(&row.Seq), &row.State, &wide, &packed, &row.Data); err != nil {
			return err
		}
		if err := before(string(source)); err != nil {
			return err
		}
		if len(source) > 0 {
			return named(string(source), entity.Packed(packed))
		}
		if e, e.Wide, e.Sourced = row, string(wide), len(packed) > 0; e.Sourced {
			inRow = maps.Collect(entity.Sources(packed).All())
			left = slices.Sorted(maps.Keys(inRow))
		}
		return fn(e)
	}, args...); err != nil {
		return err
	}
	return before("")
}

// Kept is a parked, rejected or malformed record.
type Kept struct {
	Key, Source, Type string
	Seq               sequence.Number
	// ByDeadline says that a deadline raised it.
	ByDeadline bool
	entity.Refusal
	At entity.Micros
	// Version is that of its step, if it has one.
	Version int64
	Body    *entity.Body
}

const lineOrder = "source, apart, rank, arrival"

// Parked streams the events that wait. Those of one entity are its first, in their order.
func (es Entities) Parked(ctx context.Context, s Scope, fn func(Kept) error) error {
	return list(ctx, es, s, s.kept("source, '', '', 0", "inorder_parked"), "key, "+lineOrder, lineOrder, scanKept, fn)
}

// Rejected streams the rejected events.
func (es Entities) Rejected(ctx context.Context, s Scope, fn func(Kept) error) error {
	return list(ctx, es, s, s.kept("source, reason, cause, has_step * (after + 1)", "inorder_rejected"),
		"key, at, arrival", "at DESC, arrival DESC", scanKept, fn)
}

// Malformed streams the malformed records, oldest first whatever their keys.
func (es Entities) Malformed(ctx context.Context, s Scope, fn func(Kept) error) error {
	return list(ctx, es, s, s.kept("NULL, 'malformed', cause, 0", "inorder_malformed"), "at, digest", "at DESC, digest DESC", scanKept, fn)
}

func (s Scope) kept(outcome, table string) string {
	body := "NULL, NULL"
	if s.Bodies {
		body = "envelope, value"
	}
	return "SELECT key, seq, type, at, " + outcome + ", " + body + " FROM " + table + ofMachine
}

func scanKept(r Row) (k Kept, err error) {
	var source, envelope, value []byte
	k.Key, err = scanKey(r, (*int64)(&k.Seq), &k.Type, &k.At, &source, &k.Reason, &k.Cause, &k.Version, &envelope, &value)
	k.Source, k.ByDeadline, k.Seq = string(source), k.Seq == entity.ByDeadline, max(k.Seq, sequence.None)
	if err == nil && envelope != nil {
		k.Body, err = ParseBody(envelope, value)
	}
	return k, err
}

// Violation is one that was recorded.
type Violation struct {
	Key string
	entity.Violation
	At entity.Micros
}

// Violations streams those that are not pruned.
func (es Entities) Violations(ctx context.Context, s Scope, fn func(Violation) error) error {
	return list(ctx, es, s, "SELECT key, source, seq, kind, type, state, detail, at FROM inorder_violations"+ofMachine,
		"key, at, seq, serial", "at DESC, seq DESC, serial DESC", func(r Row) (v Violation, err error) {
			var source []byte
			v.Key, err = scanKey(r, &source, (*int64)(&v.Seq), &v.Kind, &v.Type, &v.State, &v.Detail, &v.At)
			v.Source = string(source)
			return v, err
		}, fn)
}

// Skip is a run of numbers that was given up on.
type Skip struct {
	Source string
	entity.Span
	At entity.Micros
}

// Skips streams the skipped runs.
func (es Entities) Skips(ctx context.Context, s Scope, fn func(Skip) error) error {
	return list(ctx, es, s, "SELECT source, from_seq, to_seq, at FROM inorder_skips"+ofMachine,
		"key, at, from_seq", "at DESC, from_seq DESC", func(r Row) (k Skip, err error) {
			k.Source, err = scanKey(r, (*int64)(&k.From), (*int64)(&k.To), &k.At)
			return k, err
		}, fn)
}

// Repair is a request, and once DoneAt is set what came of it.
type Repair struct {
	ID                                  int64
	Key, Source, Action, Reason, Result string
	RequestedAt, DoneAt                 entity.Micros
}

const selectRepairs = "SELECT key, source, id, action, reason, result, requested_at, done_at FROM inorder_repairs"

var readDone = NewStatement("id", selectRepairs+" WHERE id = @id AND done_at <> 0")

// Repairs streams the repairs, oldest first whatever their keys.
func (es Entities) Repairs(ctx context.Context, s Scope, fn func(Repair) error) error {
	return list(ctx, es, s, selectRepairs+ofMachine, "id", "id DESC", scanRepair, fn)
}

// Done returns those of the requests that have been carried out.
func (es Entities) Done(ctx context.Context, ids []int64) (done []Repair, err error) {
	set := readDone.Set(len(ids))
	for _, id := range ids {
		set.Int(id)
	}
	set.Each = scanning(scanRepair, Into(&done))
	err = es.Run(ctx, set)
	return done, err
}

func scanRepair(r Row) (p Repair, err error) {
	var source []byte
	p.Key, err = scanKey(r, &source, &p.ID, &p.Action, &p.Reason, &p.Result, &p.RequestedAt, &p.DoneAt)
	p.Source = string(source)
	return p, err
}
