package admin

import (
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/store"
)

// Status is what the store holds for a machine. Its counts are read one after
// another, so beside running consumers they may differ by what is in flight.
type Status struct {
	Machine  string `json:"machine"`
	Entities int64  `json:"entities"`
	// States counts entities. A state that has none is absent.
	States map[string]int64 `json:"states"`
	Backlog
	// Rejected counts the rejected events that are kept, without Malformed.
	Rejected  int64 `json:"rejected"`
	Malformed int64 `json:"malformed"`
	// Violations counts by kind those not pruned. A kind that has none is absent.
	Violations     map[string]int64 `json:"violations"`
	PendingRepairs int64            `json:"pending_repairs"`
	// Truncations are those not pruned, oldest first.
	Truncations []Truncation `json:"truncations,omitempty"`
	// Rebuild is nil unless one is under way.
	Rebuild *RebuildProgress `json:"rebuild,omitempty"`
	// Attention has a sentence for each thing that an operator should look at.
	Attention []string `json:"attention"`
	// Notices are the same, each with what it is about.
	Notices []Notice `json:"-"`
}

// Truncation is a partition that lost records after they had been read, as in an
// unclean leader election. What they did in the store stays.
type Truncation struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is the offset that the consumer had reached, and To the one that it went back to.
	// If To is the higher, the records between expired before the machine, which was behind, could read them.
	From int64     `json:"from"`
	To   int64     `json:"to"`
	At   time.Time `json:"at"`
}

// Status counts every entity, so it takes time in proportion to the store. Its two
// halves are [Admin.States] and [Admin.Survey].
func (a *Admin) Status(ctx context.Context) (Status, error) {
	var states map[string]int64
	var survey Survey
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		states, err = a.States(ctx)
		return err
	})
	group.Go(func() (err error) {
		survey, err = a.Survey(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	return survey.Status(states), nil
}

// States counts the entities in each state. A state that has none is absent.
func (a *Admin) States(ctx context.Context) (map[string]int64, error) {
	stored, err := a.entities.States(ctx)
	states := make(map[string]int64, len(stored))
	for name, n := range stored {
		states[a.state(name)] += n
	}
	return states, err
}

// Survey is a reading of all that [Status] needs, apart from the states.
type Survey struct {
	admin       *Admin
	backlog     Backlog
	trouble     store.Trouble
	stage       store.EraStage
	rebuild     *RebuildProgress
	chores      []store.Repair
	lastRebuild store.Repair
}

// Survey reads only what waits or has gone wrong, for a caller that counts the
// entities less often.
func (a *Admin) Survey(ctx context.Context) (s Survey, err error) {
	s.admin = a
	if s.backlog, err = a.Backlog(ctx); err != nil {
		return s, err
	}
	if s.trouble, err = a.entities.Trouble(ctx); err != nil {
		return s, err
	}
	if s.lastRebuild, err = a.entities.LatestRebuild(ctx); err != nil {
		return s, err
	}
	era, err := store.ReadEra(ctx, a.entities, a.entities.Machine.Name)
	if s.stage = era.Stage; err != nil || s.trouble.PendingRepairs == 0 || era.Stage == store.Dropping {
		return s, err
	}
	if s.chores, err = a.entities.Chores(ctx); err == nil {
		s.rebuild, err = a.Rebuilding(ctx)
	}
	return s, err
}

// Status joins the survey with a result of [Admin.States], which may be nil.
func (v Survey) Status(states map[string]int64) Status {
	s := Status{
		Machine: v.admin.entities.Machine.Name, Entities: total(states), States: states, Backlog: v.backlog,
		Rejected: total(v.trouble.Rejected), Malformed: v.trouble.Malformed,
		Violations: v.trouble.Violations, PendingRepairs: v.trouble.PendingRepairs, Rebuild: v.rebuild,
	}
	for _, t := range v.trouble.Truncations {
		s.Truncations = append(s.Truncations, Truncation{t.Partition.Topic, t.Partition.Index, int64(t.From), int64(t.To), moment(t.At)})
	}
	s.Notices = append(v.upheavals(), v.admin.attention(&s, &v.trouble)...)
	s.Attention = convert(s.Notices, func(n Notice) string { return n.Text })
	return s
}

func total(counts map[string]int64) (sum int64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// StrandedStates counts the entities in each state that the machine no longer
// declares. Their next event would be held.
func (a *Admin) StrandedStates(ctx context.Context) (map[string]int64, error) {
	states, err := a.States(ctx)
	return a.stranded(states), err
}

func (a *Admin) stranded(states map[string]int64) map[string]int64 {
	states = maps.Clone(states)
	for _, declared := range a.entities.Machine.Table.States() {
		delete(states, declared)
	}
	return states
}
