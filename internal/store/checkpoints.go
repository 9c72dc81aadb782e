package store

import (
	"context"

	"github.com/inorder/inorder/consumer/stream"
)

// Checkpoints maps a group's partitions to where they resume.
type Checkpoints = map[stream.Partition]stream.Checkpoint

const (
	checkpointParams = "group_name:text topic:text part topic_id:text pos"
	checkpointUpsert = "ON CONFLICT (group_name, topic, part) DO UPDATE SET topic_id = excluded.topic_id, pos = excluded.pos"
)

var (
	setCheckpoint   = NewInsert("inorder_checkpoints", checkpointParams, checkpointUpsert)
	raiseCheckpoint = NewInsert("inorder_checkpoints", checkpointParams, checkpointUpsert+
		" WHERE inorder_checkpoints.topic_id = excluded.topic_id AND inorder_checkpoints.pos < excluded.pos")
)

// ReadCheckpoints returns a group's checkpoints.
func ReadCheckpoints(ctx context.Context, c Conn, group string) (Checkpoints, error) {
	all := Checkpoints{}
	err := c.Query(ctx, "SELECT topic, part, topic_id, pos FROM inorder_checkpoints WHERE group_name = $1",
		[]any{group}, func(r Row) error {
			var p stream.Partition
			var at stream.Checkpoint
			err := r.Scan(&p.Topic, &p.Index, &at.TopicID, (*int64)(&at.Offset))
			all[p] = at
			return err
		})
	return all, err
}

// SetCheckpoints returns a set that overwrites checkpoints.
func SetCheckpoints(group string, at Checkpoints) *Set { return checkpoints(setCheckpoint, group, at) }

// RaiseCheckpoints returns a set that moves checkpoints forward only, so that a
// former owner cannot move them back.
func RaiseCheckpoints(group string, at Checkpoints) *Set {
	return checkpoints(raiseCheckpoint, group, at)
}

func checkpoints(stmt *Statement, group string, all Checkpoints) *Set {
	set := stmt.Set(len(all))
	for p, at := range all {
		set.Text(group, p.Topic).Int(int64(p.Index)).Text(at.TopicID).Int(int64(at.Offset))
	}
	return set
}
