package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// Where steps are: each row is a key, the kind, a version, a source, steps or a packed source, and packed sources.
// Each query is one statement, so that steps on their way into a block are seen once.
const (
	inSource, inBlock = 1, 2

	rowSteps    = "SELECT key, 0 AS kind, version, " + noBytes + "/*pg: ::bytea */ AS source, steps, sources FROM inorder_entities" + ofMachine
	sourceSteps = "SELECT key, 1, version, source, packed, NULL/*pg: ::bytea */ AS sources FROM inorder_sources" + ofMachine
	blockSteps  = "SELECT key, 2, version, source, steps, NULL/*pg: ::bytea */ AS sources FROM inorder_history" + ofMachine + "AND oldest > 0 "

	allSteps       = rowSteps + "UNION ALL " + sourceSteps + "UNION ALL " + blockSteps + "ORDER BY 1, 2, 3"
	latestOfEntity = rowSteps + ofKey +
		"UNION ALL SELECT * FROM (" + sourceSteps + ofKey + "ORDER BY version DESC LIMIT $3) AS sources " +
		"UNION ALL SELECT * FROM (" + blockSteps + ofKey + "AND source > " + noBytes + " ORDER BY version DESC LIMIT $3) AS named " +
		"UNION ALL SELECT * FROM (" + blockSteps + ofKey + "AND source = " + noBytes + " " +
		"ORDER BY reset_at DESC, high DESC, version DESC LIMIT $3) AS latest ORDER BY 2, 3"
)

// EachStep streams the steps that are not pruned: by key, and each entity's in commit order.
func (es Entities) EachStep(ctx context.Context, fn func(key string, s entity.Step) error) error {
	return es.steps(ctx, allSteps, fn)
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

// story gathers one entity's steps, as they are packed. Only those of several sources need that.
type story struct {
	key     string
	runs    []entity.StepRun
	sourced bool
	fn      func(string, entity.Step) error
}

func (s *story) tell(runs []entity.StepRun) error {
	for step := range entity.Merge(runs) {
		if step.Outcome == entity.Pruned {
			continue
		}
		if err := s.fn(s.key, step); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) addSource(name string, packed entity.Packed) error {
	n, _, err := packed.Unpack()
	s.runs, s.sourced = append(s.runs, entity.StepRun{Source: name, Steps: n.Steps}), true
	if err != nil {
		return err
	}
	return n.Steps.Check()
}

func (es Entities) steps(ctx context.Context, sql string, fn func(string, entity.Step) error, args ...any) error {
	s := story{fn: fn}
	err := es.query(ctx, sql, func(r Row) error {
		var kind int64
		var source, packed, sources []byte
		key, err := scanKey(r, &kind, new(int64), &source, &packed, &sources)
		if err != nil {
			return err
		}
		if key != s.key {
			if err := s.tell(s.runs); err != nil {
				return err
			}
			s = story{key: key, runs: s.runs[:0], fn: fn}
		}
		for name, p := range entity.Sources(sources).All() {
			if err := s.addSource(name, p); err != nil {
				return damage(key, err)
			}
		}
		run := entity.StepRun{Source: string(source), Steps: entity.Steps(packed)}
		if kind == inSource {
			return damage(key, s.addSource(run.Source, entity.Packed(packed)))
		}
		if err := run.Steps.Check(); err != nil {
			return damage(key, err)
		}
		if kind == inBlock && !s.sourced {
			return s.tell([]entity.StepRun{run})
		}
		s.runs = append(s.runs, run)
		return nil
	}, args...)
	if err != nil {
		return err
	}
	return s.tell(s.runs)
}
