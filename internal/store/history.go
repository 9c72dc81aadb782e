package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// Each is one statement, so that steps on their way from the row into a block are seen once.
const (
	rowSteps   = "SELECT key, 9223372036854775807 AS version, steps FROM inorder_entities" + ofMachine
	blockSteps = "SELECT key, version, steps FROM inorder_history" + ofMachine + "AND oldest > 0 "

	blocksAndRows  = blockSteps + "UNION ALL " + rowSteps + "ORDER BY 1, 2"
	latestOfEntity = rowSteps + ofKey + "UNION ALL SELECT * FROM (" + blockSteps + ofKey + narrow + `
			ORDER BY reset_at DESC, wide DESC, high DESC, version DESC LIMIT $3) AS latest ORDER BY 2`
)

// EachStep streams the steps that are not pruned: by key, and each entity's in commit order.
func (es Entities) EachStep(ctx context.Context, fn func(key string, s entity.Step) error) error {
	return es.steps(ctx, blocksAndRows, fn)
}

// History returns up to limit of an entity's latest steps that are not pruned, in commit order.
func (es Entities) History(ctx context.Context, key string, limit int) (steps []entity.Step, err error) {
	err = es.steps(ctx, latestOfEntity, func(_ string, s entity.Step) error {
		if steps = append(steps, s); len(steps)/2 > limit {
			steps = slices.Delete(steps, 0, len(steps)-limit)
		}
		return nil
	}, []byte(key), limit)
	return steps[max(0, len(steps)-limit):], err
}

func (es Entities) steps(ctx context.Context, sql string, fn func(string, entity.Step) error, args ...any) error {
	return es.query(ctx, sql, func(r Row) error {
		var packed []byte
		key, err := scanKey(r, new(int64), &packed)
		if err != nil {
			return err
		}
		steps := entity.Steps(packed)
		for s := range steps.All() {
			if s.Outcome == entity.Pruned {
				continue
			}
			if err := fn(key, s); err != nil {
				return err
			}
		}
		return checkSteps(key, steps)
	}, args...)
}
