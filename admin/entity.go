package admin

import (
	"context"
	"fmt"
	"math"
)

// Entity returns an entity's state and last number, or [ErrNotFound].
func (a *Admin) Entity(ctx context.Context, key string) (Entity, error) {
	found, err := collect(ctx, a, selectEntities+"AND key = $2", scanEntity, []byte(key))
	switch {
	case err != nil:
		return Entity{}, err
	case len(found) == 0:
		return Entity{}, a.notFound(key)
	}
	return found[0], nil
}

// History returns an entity's latest steps in commit order: up to limit of them,
// or with 0 all that have not been pruned.
func (a *Admin) History(ctx context.Context, key string, limit int) ([]Step, error) {
	if limit <= 0 {
		limit = math.MaxInt
	}
	stored, err := a.db.History(ctx, key, limit)
	steps := make([]Step, len(stored))
	for i, s := range stored {
		steps[i] = stepOf(key, s)
	}
	return steps, err
}

func (a *Admin) notFound(key string) error {
	return fmt.Errorf("%w: machine %q has no key %q", ErrNotFound, a.db.Machine.Name, key)
}
