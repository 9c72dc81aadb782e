package console

import (
	"cmp"
	"context"

	"github.com/inorder/inorder/admin"
)

const stuckOnOverview = 8

func (p *page) overview(ctx context.Context, m *machine) error {
	w := windowNamed(p.query.Get("range"))
	p.List = newList(admin.Selection{Of: admin.OfWaits}, "")
	stuck := p.askList(ctx, m, stuckOnOverview)
	illegal := ask(ctx, p, p.lanes, about{m, "illegal"}, m.IllegalMoves)
	trend := ask(ctx, p, p.lanes, about{m, w}, func(ctx context.Context) (trend, error) { return m.trend(ctx, w, p.Now) })
	var errs [4]error
	errs[0] = p.Tab.fill(true)
	p.List.Listing, errs[1] = stuck.answer(true)
	p.Illegal, errs[2] = illegal.answer(true)
	p.Trend, errs[3] = trend.answer(true)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	var counts map[string]int64
	if p.Tab.Counted {
		counts = p.Tab.Status.States
	}
	p.Diagram = draw(m.table, counts, *cmp.Or(p.Illegal, new([]admin.IllegalMove)))
	return nil
}
