package store

import (
	"context"
	"errors"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// Checkpoints maps a group's partitions to where they resume.
type Checkpoints = map[stream.Partition]stream.Checkpoint

const (
	checkpointParams = "group_name:text topic:text part topic_id:text pos term"
	checkpointUpsert = `ON CONFLICT (group_name, machine, topic, part)
		DO UPDATE SET topic_id = excluded.topic_id, pos = excluded.pos, term = excluded.term`
)

var (
	setCheckpoint   = NewInsert("inorder_progress", checkpointParams, checkpointUpsert)
	raiseCheckpoint = NewInsert("inorder_progress", checkpointParams, checkpointUpsert+`
		WHERE inorder_progress.topic_id = excluded.topic_id AND CASE WHEN excluded.term IN (0, inorder_progress.term)
			THEN inorder_progress.pos < excluded.pos ELSE inorder_progress.term < excluded.term END`)
	insertTruncation = NewInsert("inorder_truncations", "machine:text topic:text part from_pos to_pos at", "ON CONFLICT DO NOTHING")
	readIncarnation  = NewStatement("i", "SELECT /*pg: (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint + */ @i")
)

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
	err := c.Query(ctx, "SELECT topic, part, topic_id, pos, term FROM inorder_progress WHERE group_name = $1 AND machine = ''",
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

// Passed is a store for work that is right only if a group has passed some offsets.
type Passed struct {
	Driver
	Group   string
	Offsets Checkpoints
}

// InTx returns ErrLost if the checkpoints are not there, as they may no longer be after a restore.
func (p Passed) InTx(ctx context.Context, fn func(Conn) error) error {
	return p.Driver.InTx(ctx, func(c Conn) error {
		stored, err := ReadCheckpoints(ctx, c, p.Group)
		if err != nil {
			return err
		}
		for partition, at := range p.Offsets {
			if stored[partition].Offset < at.Offset {
				return ErrLost
			}
		}
		return fn(c)
	})
}

// GroupProgress is a group's checkpoints, in one incarnation of a store.
type GroupProgress struct {
	Driver
	Group       string
	Incarnation int64
}

// Set overwrites checkpoints, or returns ErrLost.
func (g GroupProgress) Set(ctx context.Context, to Checkpoints) error {
	return g.write(ctx, setCheckpoint, nil, to)
}

// Raise moves checkpoints forward only, by term and then by offset, so that a former
// owner can neither move them back nor into a log that was cut. It returns ErrLost if any is below what it had been.
func (g GroupProgress) Raise(ctx context.Context, had, to Checkpoints) error {
	return g.write(ctx, raiseCheckpoint, had, to)
}

func (g GroupProgress) write(ctx context.Context, stmt *Statement, had, to Checkpoints) error {
	return Passed{g.Driver, g.Group, had}.InTx(ctx, func(c Conn) error {
		incarnation, err := ReadIncarnation(ctx, c)
		if err != nil {
			return err
		}
		if incarnation != g.Incarnation {
			return ErrLost
		}
		set := stmt.Set(len(to))
		for p, at := range to {
			set.Text(g.Group, p.Topic).Int(int64(p.Index)).Text(at.TopicID).Int(int64(at.Offset), int64(at.Term))
		}
		return c.Run(ctx, set)
	})
}

// KeepTruncation records that a log of the machine's has lost records.
func (es Entities) KeepTruncation(ctx context.Context, t stream.Truncation, now entity.Micros) error {
	return es.Run(ctx, insertTruncation.Set(1).Text(es.Machine.Name, t.Partition.Topic).
		Int(int64(t.Partition.Index), int64(t.From), int64(t.To), now))
}
