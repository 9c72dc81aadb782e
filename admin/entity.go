package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Entity returns an entity's state and last number, or [ErrNotFound].
func (a *Admin) Entity(ctx context.Context, key string) (Entity, error) {
	var found []store.Standing
	err := a.entities.Standings(ctx, store.Scope{Key: key, Limit: 1}, store.Into(&found))
	switch {
	case err != nil:
		return Entity{}, err
	case len(found) == 0:
		return Entity{}, a.notFound(key)
	}
	return a.entityOf(found[0]), nil
}

// History returns an entity's latest steps in commit order: up to limit of them,
// or with 0 all that have not been pruned.
func (a *Admin) History(ctx context.Context, key string, limit int) ([]Step, error) {
	if limit <= 0 {
		limit = math.MaxInt
	}
	stored, err := a.latestSteps(ctx, key, limit)
	return convert(stored, func(s entity.Step) Step { return a.stepOf(key, s) }), err
}

// latestSteps looks in every source. The store reads only as many as it is asked for steps, those
// changed last, and an import or a repair changes a source without a step.
func (a *Admin) latestSteps(ctx context.Context, key string, limit int) ([]entity.Step, error) {
	read := limit
	if a.sourced {
		extent, err := a.entities.Extent(ctx, &entity.Snapshot{Key: key})
		if err != nil {
			return nil, err
		}
		read = max(limit, int(extent.Sources))
	}
	steps, err := a.entities.History(ctx, key, read)
	return steps[max(0, len(steps)-limit):], err
}

func (a *Admin) notFound(key string) error {
	return fmt.Errorf("%w: machine %q has no key %q", ErrNotFound, a.entities.Machine.Name, key)
}

// absent is notFound, with the cause if the store knows one.
func (a *Admin) absent(ctx context.Context, key string) error {
	if forgotten, err := a.entities.IsForgotten(ctx, key); forgotten || err != nil {
		return cmp.Or(err, fmt.Errorf("%w: %w", a.notFound(key), store.ErrForgotten))
	}
	switch era, err := store.ReadEra(ctx, a.entities, a.entities.Machine.Name); {
	case err != nil:
		return err
	case era.Stage.Gone():
		return fmt.Errorf("%w: %w", a.notFound(key), store.ErrDropped)
	case era.Stage == store.Clearing || era.Stage == store.Replaying:
		return fmt.Errorf("%w at present, but is being rebuilt", a.notFound(key))
	}
	return a.notFound(key)
}
