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
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

var errNoMachine = errors.New("no such machine")

// page is what the templates are given.
type page struct {
	*console
	query url.Values
	began time.Time
	// storeID matches no store until it has been read.
	storeID string

	Machine, View, Key string
	Live               bool
	Now                time.Time
	// AsOf is when its oldest figure was read. Pending says that some are still being read.
	AsOf    time.Time
	Pending bool
	Problem string

	Health *health
	Tabs   []*tab
	// Tab is that of this machine.
	Tab *tab

	// These say which figures and columns the machine needs.
	Defers, HasDeadlines, HasSources, Projection bool

	Diagram *diagram
	Illegal *[]admin.IllegalMove
	Trend   *trend
	List    *list
	Entity  admin.Explanation
	Long    bool
	// Stranded says that the machine does not declare the entity's state.
	Stranded bool
}

func (c *console) newPage(query url.Values) *page {
	now := time.Now()
	p := &page{
		console: c, query: query, began: now, Now: now.UTC(), AsOf: now, View: "overview", storeID: "unknown",
		Machine: cmp.Or(query.Get("machine"), c.machines[0].name), Key: query.Get("key"),
		Live: query.Get("live") != "", Long: query.Get("long") != "",
	}
	if p.Key != "" {
		p.View = "entity"
	} else if view := query.Get("view"); subjects[admin.Subject(view)].Title != "" {
		p.View = view
	}
	return p
}

func (p *page) fill(ctx context.Context) error {
	p.Health = p.checkHealth(ctx)
	var unknown error
	i := slices.IndexFunc(p.machines, func(m *machine) bool { return m.name == p.Machine })
	if i < 0 {
		unknown = fmt.Errorf("%w: %q", errNoMachine, p.Machine)
		i, p.Machine = 0, p.machines[0].name
	}
	m := p.machines[i]
	p.Defers, p.HasDeadlines, p.HasSources, p.Projection = m.defers, m.table.HasDeadlines(), m.sourced, m.table.AllowsAll()
	storeID := ask(ctx, p, nil, "id", m.StoreID)
	p.Tabs = make([]*tab, len(p.machines))
	for n := range p.machines { // this machine first
		j := (i + n) % len(p.machines)
		p.Tabs[j] = p.askTab(ctx, p.machines[j])
	}
	p.Tab = p.Tabs[i]
	defer func() {
		if id, _ := storeID.answer(true); id != nil {
			p.storeID = *id
		}
		for _, t := range p.Tabs {
			_ = t.fill(false) // it is marked as unknown
		}
	}()
	switch {
	case unknown != nil:
		return unknown
	case p.View == "overview":
		return p.overview(ctx, m)
	case p.View == "entity":
		return p.entity(ctx, m)
	}
	return p.browse(ctx, m)
}

// Style returns the style sheet.
func (p *page) Style() template.CSS { return template.CSS(style) }

// Script returns the script that refreshes a page in place.
func (p *page) Script() template.JS { return template.JS(script) }

// Checked says that it is known of every machine whether it needs attention.
func (p *page) Checked() bool {
	return !slices.ContainsFunc(p.Tabs, func(t *tab) bool { return !t.Checked })
}

// Dated says that some figure is older than a reader would assume.
func (p *page) Dated() bool { return p.began.Sub(p.AsOf) > 2*time.Second }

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

// Command makes an inorder command act on this store, or refuse.
func (p *page) Command(command string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(command, "inorder "), " ")
	return "inorder " + p.flags + name + " --store-id=" + p.storeID + " " + rest
}

// ofMachine is Command for one that names no machine.
func (p *page) ofMachine(command string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(command, "inorder "), " ")
	return p.Command("inorder " + name + " --machine=" + words.Shell(p.Machine) + " " + rest)
}

// Export returns the command that prints one of this machine's tables.
func (p *page) Export(table string) string { return p.ofMachine("inorder export " + table) }

// Graph returns the command that draws this machine. It opens no store.
func (p *page) Graph() string {
	return "inorder " + p.flags + "graph --machine=" + words.Shell(p.Machine)
}

// Passages divides a text, and ties the commands in it to this store and machine.
func (p *page) Passages(text string) []admin.Passage {
	passages := admin.Passages(text)
	for i, passage := range passages {
		if passage.Runs {
			passages[i].Text = p.ofMachine(passage.Text)
		}
	}
	return passages
}
