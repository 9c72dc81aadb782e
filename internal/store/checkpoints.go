package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// Checkpoints maps a group's partitions to where they resume.
type Checkpoints = map[stream.Partition]stream.Checkpoint

const (
	checkpointParams = "group_name:text topic:text part topic_id:text pos term"
	checkpointUpsert = `ON CONFLICT (group_name, topic, part)
		DO UPDATE SET topic_id = excluded.topic_id, pos = excluded.pos, term = excluded.term`
)

var (
	setCheckpoint    = NewInsert("inorder_progress", checkpointParams, checkpointUpsert)
	raiseCheckpoint  = NewInsert("inorder_progress", checkpointParams, checkpointUpsert+onlyForward("inorder_progress"))
	insertTruncation = NewInsert("inorder_truncations", "machine:text topic:text part from_pos to_pos at", "ON CONFLICT DO NOTHING")
	readIncarnation  = NewStatement("i", "SELECT "+incarnation+" + @i")
)

// A SQLite file loses no commit while it is open, so there this is 0. Tests raise it with a version below the first.
const incarnation = `/*pg: (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint */ /*mysql: server_run() */
	/*sqlite: (SELECT 1 - min(version) FROM inorder_migrations) */`

func onlyForward(table string) string {
	return strings.ReplaceAll(` WHERE T.topic_id = excluded.topic_id AND CASE WHEN excluded.term IN (0, T.term)
		THEN T.pos < excluded.pos ELSE T.term < excluded.term END`, "T.", table+".")
}

// Sorted returns a map's partitions in order.
func Sorted[V any](of map[stream.Partition]V) []stream.Partition {
	return slices.SortedFunc(maps.Keys(of), func(a, b stream.Partition) int {
		return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
}

// ReadIncarnation returns a value that changes whenever the database may have lost
// commits: when it restarts, or another takes its place.
func ReadIncarnation(ctx context.Context, c Conn) (incarnation int64, err error) {
	err = c.Run(ctx, incarnationInto(&incarnation))
	return incarnation, err
}

func incarnationInto(into *int64) *Set {
	set := readIncarnation.Set(1).Int(0)
	set.Each = func(r Row) error { return r.Scan(into) }
	return set
}

// ReadCheckpoints returns a group's checkpoints.
func ReadCheckpoints(ctx context.Context, c Conn, group string) (Checkpoints, error) {
	all := Checkpoints{}
	err := c.Query(ctx, "SELECT topic, part, topic_id, pos, term FROM inorder_progress WHERE group_name = $1",
		[]any{group}, func(r Row) error {
			var p stream.Partition
			var at stream.Checkpoint
			err := r.Scan(&p.Topic, &p.Index, &at.TopicID, (*int64)(&at.Offset), (*int32)(&at.Term))
			all[p] = at
			return err
		})
	return all, err
}

// ErrLost reports a store that may have lost commits.
var ErrLost = errors.New("the store may have lost commits")

// Passed is a store for work that is right only if a machine has passed some offsets.
type Passed struct {
	Driver
	Group, Machine string
	Offsets        Checkpoints
}

// InTx returns ErrLost if it has not, as after a restore.
func (p Passed) InTx(ctx context.Context, fn func(Conn) error) error {
	return p.Driver.InTx(ctx, func(c Conn) error {
		stored, err := ReadProgress(ctx, c, p.Group, p.Machine)
		if err = cmp.Or(err, reaches(stored, p.Offsets)); err != nil {
			return err
		}
		return fn(c)
	})
}

func reaches(stored, wanted Checkpoints) error {
	for partition, at := range wanted {
		if stored[partition].Offset < at.Offset {
			return ErrLost
		}
	}
	return nil
}

// GroupProgress is a group's checkpoints, in one incarnation of a store.
type GroupProgress struct {
	Driver
	Group       string
	Incarnation int64
}

// Begin overwrites checkpoints with where the group starts, and places its machines
// there. It returns their places, or ErrLost. told is what the source knew as it chose start:
// to resume from that is no jump, wherever the group has been moved since.
func (g GroupProgress) Begin(ctx context.Context, told, start Checkpoints, readers []Reader) (places []Places, err error) {
	err = g.write(ctx, func(c Conn, stored Checkpoints) error {
		for p, at := range start {
			if was, found := told[p]; found && stored[p].Offset < at.Offset && at.Offset <= was.Offset && sameTopic(was.TopicID, at.TopicID) {
				stored[p] = at
			}
		}
		for _, r := range readers {
			found, err := r.begin(ctx, c, stored, start)
			if places = append(places, found); err != nil {
				return err
			}
		}
		return c.Run(ctx, g.set(setCheckpoint, start))
	})
	return places, err
}

// Raise moves checkpoints and spans forward only, by term and then by offset, so that a former
// owner can neither move them back nor into a log that was cut. It returns ErrLost if any is below what it had been.
func (g GroupProgress) Raise(ctx context.Context, had, to Checkpoints, rises []Rise) error {
	return g.write(ctx, func(c Conn, stored Checkpoints) error {
		if err := reaches(stored, had); err != nil {
			return err
		}
		sets, err := raiseSpans(ctx, c, rises)
		if err != nil {
			return err
		}
		return c.Run(ctx, append(sets, g.set(raiseCheckpoint, to))...)
	})
}

func (g GroupProgress) write(ctx context.Context, fn func(c Conn, stored Checkpoints) error) error {
	return g.InTx(ctx, func(c Conn) error {
		if current, err := ReadIncarnation(ctx, c); err != nil || current != g.Incarnation {
			return cmp.Or(err, ErrLost)
		}
		stored, err := ReadCheckpoints(ctx, c, g.Group)
		if err != nil {
			return err
		}
		if err := fn(c, stored); !errors.Is(err, ErrOutdated) {
			return err
		}
		return ErrLost
	})
}

func (g GroupProgress) set(stmt *Statement, to Checkpoints) *Set {
	set := stmt.Set(len(to))
	for _, p := range Sorted(to) {
		at := to[p]
		set.Text(g.Group, p.Topic).Int(int64(p.Index)).Text(at.TopicID).Int(int64(at.Offset), int64(at.Term))
	}
	return set
}

// KeepTruncation records that a log of the machine's has lost records: after they were
// read, or if t.From is before t.To, before they could be.
func (es Entities) KeepTruncation(ctx context.Context, t stream.Truncation, now entity.Micros) error {
	return es.InTx(ctx, func(c Conn) error {
		name, p := es.Machine.Name, t.Partition
		if era, err := ReadEra(ctx, c, name); err != nil || era.Stage.Gone() {
			return err
		}
		if t.To < t.From {
			if err := es.lowerCuts(ctx, c, p, t.To); err != nil {
				return err
			}
		}
		return c.Run(ctx, insertTruncation.Set(1).Text(name, p.Topic).Int(int64(p.Index), int64(t.From), int64(t.To), now),
			writes[insertUnrecorded].Set(1).Text(name, string(entity.ByLostRecords)))
	})
}

// KnowsTruncation reports whether one that is on record has taken the machine's record at an offset.
func (es Entities) KnowsTruncation(ctx context.Context, p stream.Partition, at stream.Offset) (bool, error) {
	return QueryRow(ctx, es, "SELECT 1 FROM inorder_truncations"+ofMachine+"AND topic = $2 AND part = $3 AND to_pos <= $4 AND from_pos > $4 LIMIT 1",
		[]any{es.Machine.Name, p.Topic, int64(p.Index), int64(at)}, new(int64))
}
