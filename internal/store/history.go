package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// Each is one statement, so that steps on their way from the row into a block are seen once.
const (
	blocksAndRows = `SELECT key, version, steps FROM inorder_history WHERE machine = $1 AND oldest > 0
		UNION ALL SELECT key, 9223372036854775807, steps FROM inorder_entities WHERE machine = $1 ORDER BY 1, 2`
	latestOfEntity = `SELECT key, 9223372036854775807, steps FROM inorder_entities WHERE machine = $1 AND key = $2
		UNION ALL SELECT * FROM (SELECT key, version, steps FROM inorder_history WHERE machine = $1 AND key = $2 ` + narrow + `AND oldest > 0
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
	return es.Query(ctx, sql, append([]any{es.Machine.Name}, args...), func(r Row) error {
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
	})
}
