package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	maxLoad  = 1000
	maxLoads = 2
	// shortPage is enough to see what an entity waits for, and longPage is for
	// one that is draining. A load reads at most pageRows in all.
	shortPage, longPage, pageRows = 4, 500, 4000
	// inlineBody is the largest parked record that comes with its page. A larger
	// one is read when it is needed and there is room.
	inlineBody = 2 << 10
)

// wants is what an entity's last turn found missing.
type wants struct {
	longPage bool
	body     *store.Slot
	bodySize int64
}

// loader reads entities in batches.
type loader struct {
	waiting, forBody queue[*entity]
	running          int
	started          time.Time
}

// load is one entity's part in a batch. Away from the loop only its queue's
// events may be read, and nothing else of the entity.
type load struct {
	e      *entity
	queue  []*event
	wants  wants
	view   *view
	detail *store.Detail
	page   int
	// torn: the entity changed between the reads, in a way that could matter.
	torn bool
}

func (p *pipeline) requestLoad(e *entity) {
	e.busy = true
	if e.wants.body != nil {
		p.loader.forBody.push(e)
	} else {
		p.loader.waiting.push(e)
	}
}

func (p *pipeline) room() int64 { return p.cfg.MaxMemory - p.budgetSize - p.resident }

func (p *pipeline) startLoads() {
	l := &p.loader
	// While half of the room is free, a record of any size may be read.
	for l.forBody.len() > 0 && (p.room() >= min(l.forBody.peek().wants.bodySize, p.resident) || p.halted) {
		e := l.forBody.pop()
		p.resident += e.wants.bodySize
		l.waiting.push(e)
	}
	if l.forBody.len() > 1 { // one that does not fit must not keep the others waiting
		l.forBody.push(l.forBody.pop())
	}
	// While one load runs, the next grows, unless it is large or kept waiting.
	// Loading far ahead of the commits would only make views older and larger.
	for l.waiting.len() > 0 && l.running < maxLoads && !p.writer.wellFed() &&
		(l.running == 0 || p.writer.pace.light() || l.waiting.len() >= maxLoad/4 || p.now.Sub(l.started) > tick) {
		batch, _ := l.waiting.take(maxLoad, func(e *entity) int { return 1 + min(len(e.queue), maxTurnEvents)/8 })
		loads := make([]load, len(batch))
		for i, e := range batch {
			loads[i] = load{e: e, queue: e.queue[:min(len(e.queue), maxTurnEvents)], wants: e.wants, view: p.spareViews.get()}
			e.woken, e.wants = false, wants{}
		}
		l.running, l.started = l.running+1, p.now
		roomy, s, a := p.room() > 0, p.session.Load(), p.assigned()
		p.offload(storeTimeout, func(ctx context.Context) func() {
			err := p.fetch(ctx, s, loads, roomy)
			return func() { p.loaded(loads, a, err) }
		})
	}
}

// fetch reads the entities, then what else their events need. Most need nothing.
func (p *pipeline) fetch(ctx context.Context, s *session, loads []load, roomy bool) error {
	refs, rows := make([]store.Ref, len(loads)), make([]store.Entity, len(loads))
	for i := range loads {
		refs[i] = loads[i].e.ref()
	}
	var incarnation int64
	sets := []*store.Set{store.ReadIncarnation(&incarnation), store.ReadEntities(refs, rows)}
	defer store.Recycle(sets...)
	if err := p.store.Run(ctx, sets...); err != nil {
		return err
	}
	if s != nil && s.incarnation != incarnation {
		s.rewind()
	}
	waiting := 0
	for i, row := range rows {
		if row.Revision == 0 {
			row = store.Entity{Position: sequence.Start(), State: loads[i].e.m.Initial}
		}
		loads[i].view.open(row, len(loads[i].queue))
		waiting += int(store.Flag(row.Waiting))
	}
	first, second := store.NewDetails(), store.NewDetails()
	for i := range loads {
		loads[i].ask(first, pageRows/max(1, waiting), roomy)
	}
	if err := first.Read(ctx, p.store); err != nil {
		return err
	}
	for i := range loads {
		loads[i].askAboutPage(second)
	}
	if err := second.Read(ctx, p.store); err != nil {
		return err
	}
	return p.findTorn(ctx, loads)
}

// findTorn guards against an event that was parked between the reads. Its repeat
// would be dropped, and without dense numbers nothing would keep the handler of
// the next from starting.
func (p *pipeline) findTorn(ctx context.Context, loads []load) error {
	var doubtful []*load
	var refs []store.Ref
	for i := range loads {
		l := &loads[i]
		if l.detail != nil && !l.e.m.dense() &&
			slices.ContainsFunc(l.detail.Notes, func(n store.Note) bool { return n.Origin == store.FromParked }) {
			doubtful, refs = append(doubtful, l), append(refs, l.e.ref())
		}
	}
	if len(refs) == 0 {
		return nil
	}
	rows := make([]store.Entity, len(refs))
	err := p.store.Run(ctx, store.ReadEntities(refs, rows))
	for i, l := range doubtful {
		l.torn = rows[i].Revision != l.view.row.Revision
	}
	return err
}

func (l *load) into() *store.Detail {
	if l.detail == nil {
		l.detail = &store.Detail{}
	}
	return l.detail
}

func (l *load) ask(d *store.Details, share int, roomy bool) {
	row, ref, mode := &l.view.row, l.e.ref(), l.e.m.sequence.Mode
	for _, ev := range l.queue {
		if l.view.mayKnow(ev) {
			d.Recall(ref, mode, ev.Identity, row.Epoch, l.into())
			if mode == sequence.Increasing && ev.ID == "" && ev.Seq >= row.Last {
				d.RecallTwin(ref, ev.Identity, row.Epoch, l.into())
			}
		}
	}
	if l.page = shortPage; !row.Waiting {
		return
	}
	inline := inlineBody
	if !roomy {
		inline = 0
	} else if l.wants.longPage {
		l.page = min(longPage, max(shortPage, share))
	}
	d.Line(ref, l.page, inline, l.into())
	if l.wants.body != nil {
		d.Body(ref, *l.wants.body, l.into())
	}
}

func (l *load) askAboutPage(d *store.Details) {
	if l.detail == nil {
		return
	}
	for i := range l.detail.Page {
		parked := &l.detail.Page[i].Park
		if l.wants.body != nil && parked.Slot == *l.wants.body && l.detail.Body != nil {
			parked.Body = l.detail.Body
		}
		if mayBePassed(parked, l.view.row.Position) {
			d.Recall(l.e.ref(), l.e.m.sequence.Mode, parked.Identity, l.view.row.Epoch, l.detail)
		}
	}
}

func (p *pipeline) loaded(loads []load, a *assignment, err error) {
	p.loader.running--
	p.storeAnswered(err)
	for i := range loads {
		l := &loads[i]
		e := l.e
		p.resident -= l.wants.bodySize
		if err != nil || l.torn {
			p.resume(e)
			continue
		}
		l.view.assignment = a
		if e.view = l.view; l.detail != nil {
			l.view.addDetail(l.detail, l.page)
			p.resident += l.view.resident
		}
		if !l.view.stored && e.m.lookup != nil && e.standing == nil {
			e.m.toLookUp.push(e)
			continue
		}
		p.join(e)
	}
}
