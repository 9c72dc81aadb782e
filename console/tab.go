package console

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
)

const lagTimeout = 5 * time.Second

// tab is how a machine stands, which every page shows of all of them.
type tab struct {
	Name string
	// Status is nil until it is known. It has no states unless Counted.
	Status  *admin.Status
	Counted bool
	// Lag is nil if it is not known.
	Lag     *admin.Lag
	Notices []admin.Notice
	// Checked says that Notices is complete.
	Checked bool

	filled bool
	survey asked[admin.Survey]
	states asked[map[string]int64]
	lag    *asked[admin.Lag]
}

// about is the key of a reading.
type about struct {
	*machine
	what any
}

func (p *page) askTab(ctx context.Context, m *machine) *tab {
	t := &tab{
		Name:   m.name,
		survey: ask(ctx, p, p.lanes, about{m, "survey"}, m.Survey),
		states: ask(ctx, p, p.countingLane, about{m, "states"}, m.States),
	}
	if p.source != nil {
		t.lag = new(ask(ctx, p, nil, about{m, "lag"}, func(ctx context.Context) (admin.Lag, error) {
			ctx, cancel := context.WithTimeout(ctx, lagTimeout)
			defer cancel()
			return m.Lag(ctx, p.source)
		}))
	}
	return t
}

func (t *tab) fill(subject bool) error {
	if t.filled {
		return nil
	}
	t.filled = true
	survey, err := t.survey.answer(subject)
	if survey == nil {
		return err
	}
	var states map[string]int64
	counted, err := t.states.answer(subject)
	if t.Counted = counted != nil; t.Counted {
		states = *counted
	}
	t.Status = new(survey.Status(states))
	t.Notices, t.Checked = t.Status.Notices, t.Counted
	if t.lag != nil {
		t.fillLag(subject)
	}
	return err
}

func (t *tab) fillLag(subject bool) {
	var err error
	switch t.Lag, err = t.lag.answer(subject); {
	case err == nil:
		t.Checked = t.Checked && t.Lag != nil
	case !errors.Is(err, admin.ErrNotConsumed):
		t.Notices = append([]admin.Notice{admin.UnknownLag(err)}, t.Notices...)
	}
}

// health is the answer of the consumer's health check.
type health struct {
	header http.Header
	body   strings.Builder
	Failed bool
}

func (p *page) checkHealth(ctx context.Context) *health {
	if p.health == nil {
		return nil
	}
	h := &health{header: http.Header{}}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "/healthz", http.NoBody) // these are valid
	p.health.ServeHTTP(h, request)
	return h
}

func (h *health) Header() http.Header         { return h.header }
func (h *health) Write(b []byte) (int, error) { return h.body.Write(b) }
func (h *health) WriteHeader(status int)      { h.Failed = status >= http.StatusBadRequest }
func (h *health) String() string              { return strings.TrimSpace(h.body.String()) }
