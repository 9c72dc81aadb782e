package console

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
)

const rowsOnPage = 100

// subject has the words for a list, and the table that exports it.
type subject struct{ Title, Order, none, Table string }

var subjects = map[admin.Subject]subject{
	admin.OfEntities:   {"Entities", "by key", "No entity", "entities"},
	admin.OfWaits:      {"Stuck", "oldest first", "No entity waits", "parked"},
	admin.OfViolations: {"Violations", "newest first", "No violation", "violations"},
	admin.OfRejected:   {"Rejected events", "newest first", "No rejected event", "rejected"},
	admin.OfMalformed:  {"Malformed records", "newest first", "No malformed record", "rejected"},
	admin.OfRequests:   {"Pending repairs", "newest first", "No pending repair", "repairs"},
	admin.OfDeadlines:  {"Due deadlines", "newest first", "No due deadline", ""},
}

// list is a page of rows. Listing is nil until they are read.
type list struct {
	subject
	admin.Selection
	After   string
	Listing *admin.Listing
}

func newList(s admin.Selection, after string) *list {
	return &list{subject: subjects[s.Of], Selection: s, After: after}
}

// selection reads from a query what applies to the subject.
func selection(of admin.Subject, query url.Values) (s admin.Selection, err error) {
	s = admin.Selection{Of: of, Prefix: unquoted(query.Get("prefix"))}
	if of != admin.OfEntities {
		s.Kind = query.Get("kind")
	}
	if of == admin.OfEntities || of == admin.OfViolations {
		s.State = query.Get("state")
	}
	if of == admin.OfEntities || of == admin.OfWaits {
		return s, nil
	}
	s.Type = query.Get("type")
	if since := query.Get("since"); since != "" {
		if s.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return s, fmt.Errorf("%w: %q is not an RFC 3339 time", admin.ErrInvalid, since)
		}
		s.Since = s.Since.UTC() // so that equal selections compare equal
	}
	return s, nil
}

// Filters returns the names and values in a query for the selection, apart from its prefix.
func (l *list) Filters() map[string]string {
	filters := map[string]string{"kind": l.Kind, "state": l.State, "type": l.Type}
	if !l.Since.IsZero() {
		filters["since"] = l.Since.Format(time.RFC3339)
	}
	maps.DeleteFunc(filters, func(_, value string) bool { return value == "" })
	return filters
}

var groupNames = map[string]string{admin.AnyGap: "any gap", admin.AnyHeld: "any hold", admin.AnyDeferred: "any deferred"}

// Group names the selection's kind if that stands for several kinds of wait.
func (l *list) Group() string { return groupNames[l.Kind] }

// None says that there is no row, and of what.
func (l *list) None() string {
	var with []string
	for _, name := range slices.Sorted(maps.Keys(l.Filters())) {
		with = append(with, name+" "+visible(l.Filters()[name]))
	}
	if l.Prefix != "" {
		with = append(with, "a key that starts with "+visible(l.Prefix))
	}
	text := l.none
	if with != nil {
		text += " with " + strings.Join(with, " and ")
	}
	if l.After != "" {
		text += " after the page before"
	}
	return text + "."
}

// Behind leads to the rows that a notice is about.
func (p *page) Behind(s admin.Selection) string {
	return p.Link("view", s.Of, "kind", s.Kind, "state", s.State)
}

func (p *page) askList(ctx context.Context, m *machine, limit int) asked[admin.Listing] {
	s, after := p.List.Selection, p.List.After
	return ask(ctx, p, p.lanes, about{m, [3]any{s, after, limit}}, func(ctx context.Context) (admin.Listing, error) {
		return m.List(ctx, s, after, limit)
	})
}

func (p *page) browse(ctx context.Context, m *machine) error {
	s, err := selection(admin.Subject(p.View), p.query)
	if err != nil {
		return err
	}
	p.List = newList(s, p.query.Get("after"))
	rows := p.askList(ctx, m, rowsOnPage)
	if p.List.Listing, err = rows.answer(true); err == nil && s.Of == admin.OfWaits {
		_, err = p.Tab.survey.answer(true) // it has the counts by kind
	}
	return err
}
