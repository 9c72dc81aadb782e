package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// endsLast is how long the ends of the partitions are trusted not to have been cut back.
const endsLast = 10 * time.Second

// horizon is where a machine's partitions ended at some time. Once the group has
// passed all of that, an event that was missing then is not merely late in a log.
type horizon struct {
	at    entity.Micros
	ends  map[stream.Partition]stream.Offset
	asked time.Time
	// passed is the time of the last one that the group has passed, and proof its ends.
	passed entity.Micros
	proof  store.Checkpoints
}

// whenRead calls act with a time by which the group has read all that was written, and
// with entities whose transactions make sure of that. The broker is asked only while
// something is due.
func (u *upkeep) whenRead(ctx context.Context, anyDue func(context.Context, entity.Micros) (bool, error),
	act func(store.Entities, entity.Micros) (int, error),
) (int, error) {
	h, now := &u.horizon, u.micros()
	if due, err := anyDue(ctx, now); !due {
		return 0, err
	}
	err := u.advance(ctx, now)
	if h.passed == 0 {
		return 0, err
	}
	entities := u.fenced()
	if group := u.Source.Group(); group != "" {
		entities.Driver = store.Passed{Driver: entities.Driver, Group: group, Machine: u.m.Name, Offsets: h.proof}
	}
	n, actErr := act(entities, h.passed)
	if errors.Is(actErr, store.ErrLost) { // the store was restored, or the group rewound
		h.passed, actErr = 0, nil
	}
	return n, errors.Join(err, actErr)
}

// advance notes where the partitions end now, unless the group has yet to get to
// where they ended before.
func (u *upkeep) advance(ctx context.Context, now entity.Micros) error {
	h, m := &u.horizon, u.m
	if len(m.Topics) == 0 {
		h.passed = now
		return nil
	}
	if h.at == 0 || time.Since(h.asked) > endsLast {
		ends, err := u.Source.Ends(ctx, m.Topics)
		if err != nil {
			return err
		}
		if h.asked = time.Now(); h.at == 0 {
			h.at, h.ends = now, ends
		}
		for partition, end := range ends {
			h.ends[partition] = min(h.ends[partition], end)
		}
	}
	read, err := u.progress(ctx)
	if err != nil {
		return err
	}
	proof := store.Checkpoints{}
	for partition, end := range h.ends {
		if proof[partition] = (stream.Checkpoint{Offset: end}); read[partition].Offset < end {
			return nil
		}
	}
	h.passed, h.proof, h.at = h.at, proof, 0
	return nil
}

// progress returns how far the machine has come. A source that has none is read by this process alone.
func (u *upkeep) progress(ctx context.Context) (store.Checkpoints, error) {
	if group := u.Source.Group(); group != "" {
		return store.ReadProgress(ctx, u.Store, group, u.m.Name)
	}
	if a := u.latest(); a != nil {
		read, _, _ := a.checkpoints()
		return read, nil
	}
	return nil, nil
}
