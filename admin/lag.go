package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// ErrNotConsumed reports a group that has read none of a machine's topics into this store.
var ErrNotConsumed = errors.New("the group has read none of the machine's topics into this store")

// Lag is how far a machine is behind on its topics, whichever of its group's processes run.
type Lag struct {
	// Records counts the offsets after the store's checkpoints, which trail a
	// running consumer by half a second.
	Records int64 `json:"records"`
	// Read is the sum of the checkpoints. It rises while the group makes progress.
	Read int64 `json:"-"`
}

// Lag compares the store's checkpoints with the ends of the source's partitions. It
// does not join the group, and returns [ErrNotConsumed] without asking the source.
func (a *Admin) Lag(ctx context.Context, source stream.Source) (Lag, error) {
	if era, err := store.ReadEra(ctx, a.entities, a.entities.Machine.Name); err != nil || era.Stage.Gone() {
		return Lag{}, cmp.Or(err, ErrNotConsumed)
	}
	checkpoints, err := store.ReadProgress(ctx, a.entities, source.Group(), a.entities.Machine.Name)
	if err != nil {
		return Lag{}, err
	}
	var lag Lag
	consumed := false
	for p, at := range checkpoints {
		if slices.Contains(a.topics, p.Topic) {
			consumed, lag.Read = true, lag.Read+int64(at.Offset)
		}
	}
	if !consumed {
		return Lag{}, ErrNotConsumed
	}
	ends, err := source.Ends(ctx, a.topics)
	for p, end := range ends {
		lag.Records += max(0, int64(end-checkpoints[p].Offset))
	}
	return lag, err
}

// UnknownLag is the notice for an error of [Admin.Lag].
func UnknownLag(err error) Notice {
	return Notice{Text: "The lag cannot be read, so events may be waiting unseen: " + err.Error()}
}
