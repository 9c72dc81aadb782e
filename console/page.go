package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/admin"
)

var errNoMachine = errors.New("no such machine")

const (
	stuckOnOverview = 8
	stuckOnPage     = 200
	longTimeline    = 2000
)

// page is what the templates are given.
type page struct {
	query                    url.Values
	Machines                 []string
	Machine, View, Key, Kind string
	Live, Long               bool
	Now                      time.Time
	Problem                  string

	Status  admin.Status
	Diagram *diagram
	Illegal []admin.IllegalMove
	Trend   trend
	Stuck   []admin.Stuck
	// Waiting is how many entities Stuck is the oldest of.
	Waiting int64
	Entity  admin.Explanation
}

func newPage(query url.Values, machines []string) *page {
	p := &page{
		query: query, Machines: machines, Machine: cmp.Or(query.Get("machine"), machines[0]), View: "overview",
		Key: query.Get("key"), Live: query.Get("live") != "", Long: query.Get("long") != "", Now: time.Now().UTC(),
	}
	if p.Key != "" {
		p.View = "entity"
	} else if query.Get("view") == "stuck" {
		p.View, p.Kind = "stuck", query.Get("kind")
	}
	return p
}

// Style returns the style sheet.
func (p *page) Style() template.CSS { return template.CSS(style) }

// Link leads to another page of this machine, given names and values.
func (p *page) Link(pairs ...any) string {
	return link(url.Values{"machine": {p.Machine}, "live": {p.query.Get("live")}}, pairs)
}

// With leads to this page with other values.
func (p *page) With(pairs ...any) string { return link(maps.Clone(p.query), pairs) }

func link(query url.Values, pairs []any) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return "?" + query.Encode()
}

func (c *console) fill(ctx context.Context, p *page) error {
	m := c.machines[p.Machine]
	if m == nil {
		unknown := p.Machine
		p.Machine = c.names[0]
		return fmt.Errorf("%w: %q", errNoMachine, unknown)
	}
	switch p.View {
	case "entity":
		return m.entity(ctx, p, c.payloads)
	case "stuck":
		return m.stuck(ctx, p)
	}
	return m.overview(ctx, p)
}

func (m *machine) overview(ctx context.Context, p *page) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		p.Status, err = m.status(ctx)
		return err
	})
	group.Go(func() (err error) {
		if p.Illegal, err = m.IllegalMoves(ctx); err != nil {
			return err
		}
		if p.Trend, err = m.trend(ctx, p.query.Get("range"), p.Now); err != nil {
			return err
		}
		p.Stuck, err = m.Stuck(ctx, "", stuckOnOverview)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	p.Diagram, p.Waiting = draw(m.table, p.Status.States, p.Illegal), waiting(p.Status.Backlog, "")
	return nil
}

func (m *machine) status(ctx context.Context) (admin.Status, error) {
	select {
	case <-ctx.Done():
		return admin.Status{}, ctx.Err()
	case counted := <-m.counting.DoChan("", func() (any, error) {
		shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageTimeout)
		defer cancel()
		return m.Status(shared)
	}):
		return counted.Val.(admin.Status), counted.Err
	}
}

func (m *machine) stuck(ctx context.Context, p *page) (err error) {
	if p.Status.Backlog, err = m.Backlog(ctx); err != nil {
		return err
	}
	p.Waiting = waiting(p.Status.Backlog, p.Kind)
	p.Stuck, err = m.Stuck(ctx, p.Kind, stuckOnPage)
	return err
}

// waiting counts the entities that admin.Stuck selects from.
func waiting(b admin.Backlog, kind string) (n int64) {
	for k, entities := range b.Waits {
		if k == kind || kind == "" && k != "ready" {
			n += entities
		}
	}
	return n
}

// entity looks for the key as it was typed, then without the spaces that come
// with pasting, then as the quoted form in which odd keys are shown.
func (m *machine) entity(ctx context.Context, p *page, payloads bool) (err error) {
	opts := admin.ExplainOptions{Payloads: payloads}
	if p.Long && !payloads { // so many records might not fit in memory
		opts.Limit = longTimeline
	}
	p.Long = p.Long || payloads
	keys := []string{p.Key, strings.TrimSpace(p.Key)}
	if unquoted, err := strconv.Unquote(keys[1]); err == nil {
		keys = append(keys, unquoted)
	}
	for _, key := range slices.Compact(keys) {
		if p.Entity, err = m.Explain(ctx, key, opts); !errors.Is(err, admin.ErrNotFound) {
			break
		}
	}
	return err
}
