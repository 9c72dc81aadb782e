package pipeline

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/rebuild"
	"github.com/inorder/inorder/internal/store"
)

// sifting is a rebuild's last look at a machine's entities. It removes the malformed records
// that now hold an event which came by another way too, lest that count as never handled.
type sifting struct {
	*upkeep
	entities store.Entities
	begun    bool
	left     []store.MalformedRef
}

func (s *sifting) step(ctx context.Context) (more bool, err error) {
	if !s.begun {
		if err = rebuild.Recheck(ctx, s.entities); err == nil {
			s.left, err = s.entities.MalformedToRetry(ctx)
		}
		s.begun = err == nil
		return len(s.left) > 0, err
	}
	records, err := s.decodeMalformed(ctx, s.left)
	if err != nil {
		return true, err
	}
	var events []*record
	var refs, known []store.MalformedRef
	for i, r := range records {
		if r != nil && r.malformed == nil && !r.tombstone {
			events, refs = append(events, r), append(refs, s.left[i])
		}
	}
	duplicates, err := s.duplicates(ctx, events)
	for i, ref := range refs {
		if duplicates[i] {
			known = append(known, ref)
		}
	}
	if err == nil {
		err = s.entities.DropMalformed(ctx, known)
	}
	if err == nil {
		s.left = s.left[len(records):]
	}
	return len(s.left) > 0, err
}

// duplicates tells which events would be dropped as such if they arrived now. It writes nothing.
func (s *sifting) duplicates(ctx context.Context, events []*record) (dry dryRun, err error) {
	m := *s.m.Machine
	m.Handlers, m.OnReject, m.OnGap, m.OnUnseen = nil, false, false, false
	dry = make(dryRun, len(events))
	p, loading := &entity.Process{Listener: dry, Owner: s.owner, Now: s.micros()}, []*entity.Entity{}
	next := func(e *entity.Entity) {
		switch e.Next(p) {
		case entity.Loading:
			loading = append(loading, e)
		case entity.Committing:
			change, _ := e.Change()
			dry.Settled(e, change)
		}
	}
	for i, r := range events {
		e := &entity.Entity{Machine: &m, Key: r.key, Tag: i}
		e.Arrive(&r.Event)
		e.Spill() // so that it is judged however much is parked
		next(e)
	}
	for len(loading) > 0 {
		batch, loads := loading, make([]*entity.Load, len(loading))
		for i, e := range batch {
			loads[i] = e.BeginLoad(p, 0)
		}
		if _, err := store.Load(ctx, s.Store, loads, false); err != nil {
			return dry, err
		}
		loading = nil
		for _, e := range batch {
			e.Loaded(p)
			next(e)
		}
	}
	return dry, nil
}

// dryRun says of each entity, by its tag, whether it has dropped a duplicate.
type dryRun []bool

func (d dryRun) Settled(e *entity.Entity, c *entity.Change) {
	if c.Duplicates > 0 {
		d[e.Tag.(int)] = true
	}
}

func (dryRun) Released(*entity.Entity, *entity.Event, bool) {}
