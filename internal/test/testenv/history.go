package testenv

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// History returns the steps of a machine's entities, by key and in commit order.
func History(ctx context.Context, s store.Store, machine string) (map[string][]entity.Step, error) {
	steps := map[string][]entity.Step{}
	entities := store.Entities{Driver: store.DriverOf(s), Machine: &entity.Machine{Name: machine}}
	return steps, entities.EachStep(ctx, func(key string, step entity.Step) error {
		steps[key] = append(steps[key], step)
		return nil
	})
}
