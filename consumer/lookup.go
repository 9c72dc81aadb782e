package consumer

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

const maxLookups = 4

// startLookups asks the machines' hooks about entities that have no row.
func (p *pipeline) startLookups() {
	for _, m := range p.machines {
		for m.toLookUp.len() > 0 && m.lookups < maxLookups {
			// Keys that failed go in ever smaller batches, so that a bad one ends up alone.
			batch, _ := m.toLookUp.take(maxLoad, func(e *entity) int { return 1 << min(2*e.trouble.failures, 10) })
			if n := len(batch); n > 1 && batch[n-1].trouble.failures >= 5 {
				m.toLookUp.push(batch[n-1])
				batch = batch[:n-1]
			}
			m.lookups++
			p.workers.Go(func() {
				rows, err := p.lookUp(m, batch)
				p.post(func() { p.lookedUp(m, batch, rows, err) })
			})
		}
	}
}

func (p *pipeline) lookUp(m *machine, batch []*entity) ([]store.Entity, error) {
	keys := make([]string, len(batch))
	for i, e := range batch {
		keys[i] = e.key
	}
	var found map[string]Standing
	if err := p.invoke(m, func(ctx context.Context) (err error) {
		found, err = m.lookup(ctx, keys)
		return err
	}); err != nil {
		return nil, err
	}
	rows := make([]store.Entity, len(batch))
	for i, e := range batch {
		rows[i] = store.Entity{Position: sequence.Start(), State: m.Initial}
		s, ok := found[e.key]
		if !ok {
			continue
		}
		if err := statemachine.CheckName(s.State); err != nil {
			return nil, fmt.Errorf("the state of %q: %w", e.key, err)
		}
		if s.Seq != nil && *s.Seq < 0 {
			return nil, fmt.Errorf("the number of %q is negative", e.key)
		}
		rows[i].State, rows[i].Position = s.State, m.sequence.Import(s.Seq)
	}
	return rows, nil
}

func (p *pipeline) lookedUp(m *machine, batch []*entity, rows []store.Entity, err error) {
	m.lookups--
	if err != nil {
		p.log.warn("the lookup hook failed; its entities wait", "machine", m.Name, "keys", len(batch), "first", batch[0].key, "error", err)
	}
	for i, e := range batch {
		if err != nil {
			e.trouble.failures++
			p.forget(e)
			p.rest(e)
		} else {
			e.standing = &rows[i]
			p.join(e)
		}
	}
}

// join starts a turn on a view that has just been loaded.
func (p *pipeline) join(e *entity) {
	if v := e.view; !v.stored && e.standing != nil {
		v.row = *e.standing
	}
	p.resume(e)
}
