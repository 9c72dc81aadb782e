package pipeline

import (
	"cmp"
	"context"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// firstSteps is how much of what is parked a process reads again before it starts.
const firstSteps = 20

// pass brings what is stored into line with this definition of a machine: parked events with
// its mapping, and entities with its deadlines. There is one after every rebalance, and
// so one after the last consumer with an older definition has left.
type pass struct {
	tenure             entity.Tenure
	rereading, fitting bool
	parked             store.ParkedCursor
	key                string
}

// leads says that the machine's first partition is this process's, and with it whatever only one need do.
func (a *assignment) leads(m *Machine) bool {
	return len(m.Topics) == 0 || a.partitions[stream.Partition{Topic: m.Topics[0]}] != nil
}

// stepPass reports whether the pass goes on.
func (u *upkeep) stepPass(ctx context.Context) (more bool, err error) {
	p, m := &u.pass, u.m
	if a := u.latest(); a != nil && a.tenure != p.tenure {
		*p = pass{tenure: a.tenure, rereading: a.leads(m), fitting: a.leads(m) && m.Timed()}
	}
	var fitErr error
	if p.rereading {
		p.parked, err = u.rereadParked(ctx, m, p.parked)
		p.rereading = p.parked != store.ParkedCursor{} || err != nil
	}
	if p.fitting {
		p.key, fitErr = u.fenced().FitDeadlines(ctx, p.key, u.micros)
		p.fitting = p.key != "" || fitErr != nil
	}
	return p.rereading && err == nil || p.fitting && fitErr == nil, cmp.Or(err, fitErr)
}

// rereadFirst keeps a corrected mapping from meeting events as an older one has parked them.
// If it fails, the first pass makes up for it.
func (s *shared) rereadFirst(ctx context.Context, m *Machine) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var at store.ParkedCursor
	for range firstSteps {
		var err error
		if at, err = s.rereadParked(ctx, m, at); err != nil || at == (store.ParkedCursor{}) {
			return
		}
	}
}

func (s *shared) rereadParked(ctx context.Context, m *Machine, after store.ParkedCursor) (store.ParkedCursor, error) {
	in := m.era.Load()
	topics, err := store.ReadCheckpoints(ctx, s.Store, s.Source.Group())
	if err != nil || !in.Stage.Open() {
		return after, err
	}
	return s.entities(m).In(&in.Era).RereadParked(ctx, after, func(key string, stored *entity.Body) *entity.Event {
		r := newRecord(&stored.Record)
		found, err := m.Decode(ctx, &r.Record)
		if r.read(m, topics[r.Record.Partition].TopicID, &found, err); err != nil || r.key != key {
			return nil
		}
		return &r.Event
	}, s.micros)
}
