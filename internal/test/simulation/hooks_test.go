package simulation

import (
	"context"
	"slices"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
)

func (w *world) doorOf(key string) *door {
	return w.doors[slices.IndexFunc(w.doors, func(d *door) bool { return d.key == key })]
}

func (p *process) compensate(ctx context.Context, e consumer.Event, r consumer.Rejection, w *consumer.Write) error {
	e = p.inCurrentNames(e)
	if meant := p.called("rejection hook", e); meant != nil {
		w.Exec(insertEffect, []byte(e.Key), "compensated "+meant.name+" for "+r.Reason+seeing(string(e.Data)))
		p.carry(meant, e, w)
	}
	return p.work(ctx, w)
}

// backfill returns what the producer still has of a gap, or has that sent again.
func (p *process) backfill(ctx context.Context, g consumer.Gap) (records []stream.Record, err error) {
	p.tell("p%d calls the gap hook for %v", p.id, g)
	if err := p.work(ctx, nil); err != nil {
		return nil, err
	}
	d, resend := p.doorOf(g.Key), p.oneIn(4)
	paged := !d.restarts && !p.rivals && p.oneIn(2)
	for n := int64(g.From); n <= int64(g.To); n++ {
		if paged && len(records) > 0 {
			break // it is asked again for the rest
		}
		d.offered[number{g.Source, n}] = true
		switch e := d.latest[number{g.Source, n}]; {
		case e == nil:
		case resend && !d.restarts:
			p.broker.append(d.homeOf(g.Source), e, p.spellsAsFormerly())
		default:
			records = append(records, e.record(p.spellsAsFormerly()))
			p.saw("a backfill")
		}
	}
	return records, nil
}

func (p *process) lookUp(ctx context.Context, keys []string) (map[string]consumer.Standing, error) {
	if err := p.work(ctx, nil); err != nil {
		return nil, err
	}
	return p.standings(ctx, keys)
}

func (w *world) standings(_ context.Context, keys []string) (map[string]consumer.Standing, error) {
	found := map[string]consumer.Standing{}
	for _, d := range w.doors {
		switch {
		case !slices.Contains(keys, d.key):
		case d.unknowable:
			return nil, errInjected
		case d.standing != nil:
			at := d.standing.public()
			at.State = w.former(at.State)
			found[d.key] = at
		}
	}
	return found, nil
}
