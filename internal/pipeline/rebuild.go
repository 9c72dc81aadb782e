package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/rebuild"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

// stepRebuild takes a requested rebuild on if it can, and reports whether to call again soon.
// All that it goes by is stored, so any leader carries on from any other.
func (u *upkeep) stepRebuild(ctx context.Context, id int64) (more bool, err error) {
	r := store.Rebuilding{Entities: u.entities(u.m), Era: &u.era.Era}
	switch u.era.Stage {
	case store.Live:
		if _, err = u.planRebuild(ctx); err == nil {
			err = r.Begin(ctx)
		}
	case store.Stopping:
		var stretches store.Stretches
		if stretches, err = u.planRebuild(ctx); err == nil {
			err = r.Cut(ctx, stretches)
		}
	case store.Finishing:
		done, short, readErr := u.hasRead(ctx, u.era.cuts)
		if !done && short == nil {
			return false, readErr
		}
		var now store.Stretches
		if now, err = u.planRebuild(ctx); err == nil && done && !rebuild.StartsEarlier(now, u.era.cuts) {
			r.Driver = store.Passed{Driver: r.Driver, Group: u.Source.Group(), Machine: u.m.Name, Offsets: rebuild.Cuts(u.era.cuts)}
			if err = r.Enter(ctx, store.Clearing); errors.Is(err, store.ErrLost) { // a failover has undone some of the reading
				return false, nil
			}
		} else if err == nil { // a log was cut, or the group rewound
			err = r.Enter(ctx, store.Stopping)
		}
	case store.Clearing:
		if more, err = u.clear(ctx, r); more && !errors.Is(err, rebuild.ErrIncomplete) {
			return true, err
		}
	case store.Replaying:
		if done, short, err := u.hasRead(ctx, u.era.cuts); !done {
			for _, lost := range short { // which shortens the stretches
				err = errors.Join(err, r.KeepTruncation(ctx, lost, u.micros()))
			}
			return false, err
		}
		err = r.End(ctx, id, "read "+words.Count(rebuild.Size(u.era.cuts), "offset")+" again", u.micros())
	default:
		return false, nil
	}
	if errors.Is(err, rebuild.ErrIncomplete) {
		err = r.End(ctx, id, store.Nothing+err.Error(), u.micros())
	}
	return true, errors.Join(err, u.refreshEras(ctx))
}

func (u *upkeep) planRebuild(ctx context.Context) (store.Stretches, error) {
	if u.era.Clears && u.m.Clear == nil {
		return nil, errNoClear
	}
	return rebuild.Plan(ctx, u.entities(u.m), &u.era.Era, u.Source, u.m.Topics)
}

var errNoClear = errors.New("the consumer that has the machine's first partition has no OnRebuild hook, though a later one has")

// hasRead says that the machine has consumed all of the stretches, or else which of them
// the logs have fallen short of. The broker is asked only while the machine gets no further.
func (u *upkeep) hasRead(ctx context.Context, stretches store.Stretches) (done bool, short []stream.Truncation, err error) {
	read, err := u.progress(ctx)
	left, before := rebuild.Left(stretches, read), u.leftToRead
	if u.leftToRead = left; err != nil || left == 0 || left != before {
		return err == nil && left == 0, nil, err
	}
	ends, err := u.Source.Ends(ctx, u.m.Topics)
	if err != nil {
		return false, nil, err
	}
	return false, rebuild.Short(stretches, ends), nil
}

// clear removes more of the entities, and after the last has the service clear its tables.
func (u *upkeep) clear(ctx context.Context, r store.Rebuilding) (more bool, err error) {
	if u.clearer == nil || *u.clearer.Era != *r.Era {
		u.clearer = r.Clearer(u.era.replay, (&sifting{upkeep: u, entities: r.In(r.Era)}).step)
	}
	for began := time.Now(); ; {
		if more, err = u.clearer.Step(ctx); !more {
			break
		} else if err != nil || time.Since(began) > choreTime {
			return true, err
		}
	}
	var ops []store.Op
	if u.m.Clear != nil {
		if _, err := u.invoke(func(ctx context.Context) (err error) {
			ops, err = u.m.Clear(ctx)
			return err
		}); err != nil {
			return false, fmt.Errorf("the OnRebuild hook failed: %w", err)
		}
	} else if u.era.Clears {
		return false, errNoClear
	}
	return false, u.clearer.Restart(ctx, ops)
}
