package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/inorder/inorder/admin"
)

const (
	longTimeline = 2000
	suggestions  = 20
)

// entity looks for the key as it was typed, then without the spaces that come
// with pasting, then as the quoted form in which odd keys are shown. Failing
// that, it lists the keys that start so.
func (p *page) entity(ctx context.Context, m *machine) (err error) {
	opts := admin.ExplainOptions{Payloads: p.payloads, PayloadBytes: payloadBytes}
	if p.Long {
		opts.Limit = longTimeline
	}
	trimmed := strings.TrimSpace(p.Key)
	for _, key := range slices.Compact([]string{p.Key, trimmed, unquoted(trimmed)}) {
		if p.Entity, err = m.Explain(ctx, key, opts); !errors.Is(err, admin.ErrNotFound) {
			p.Stranded = p.Entity.State != "" && !m.table.HasState(p.Entity.State)
			return err
		}
	}
	p.List = newList(admin.Selection{Of: admin.OfEntities, Prefix: unquoted(trimmed)}, "")
	var listErr error
	p.List.Listing, listErr = p.askList(ctx, m, suggestions).answer(true)
	return cmp.Or(listErr, err)
}
