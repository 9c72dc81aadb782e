// Package console is a read-only web page for whoever is on call: the machine
// with its entity counts and the illegal moves attempted, violations over time,
// the entities that are stuck, and any entity's timeline with the command that
// frees it.
//
// The handler ignores the request's path, so it can be mounted anywhere. Its
// pages run no script and load nothing. It has no login, and shows entity keys
// and handlers' error messages: serve it on loopback, or behind the service's
// own authentication.
package console

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/statemachine"
)

// Config describes a console. Store and Machines are required.
type Config struct {
	Store    consumer.Store
	Machines []config.Machine
	// ShowPayloads adds the records of parked and rejected events to timelines.
	ShowPayloads bool
}

const pageTimeout = 30 * time.Second

var (
	//go:embed assets/style.css
	style string
	//go:embed assets/pages.html
	pagesText string

	pages = template.Must(template.New("").Funcs(formats).Parse(pagesText))

	styleDigest = sha256.Sum256([]byte(style))
	policy      = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleDigest[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type console struct {
	machines map[string]*machine
	names    []string
	payloads bool
}

type machine struct {
	*admin.Admin
	table *statemachine.Machine
	// counting lets all who watch share one count of the entities, since the
	// store's connections are the consumer's too.
	counting singleflight.Group
}

// New checks cfg and returns the console. It does no I/O.
func New(cfg Config) (http.Handler, error) {
	if cfg.Store == nil || len(cfg.Machines) == 0 {
		return nil, errors.New("console: a Store and at least one machine are required")
	}
	if err := config.Validate(cfg.Machines); err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	c := &console{machines: map[string]*machine{}, payloads: cfg.ShowPayloads}
	for _, declared := range cfg.Machines {
		var m machine
		var err error
		if m.Admin, err = admin.New(cfg.Store, declared); err == nil {
			m.table, err = declared.Compile()
		}
		if err != nil {
			return nil, fmt.Errorf("console: %w", err)
		}
		c.machines[declared.Name], c.names = &m, append(c.names, declared.Name)
	}
	return c, nil
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "The console is read-only.", http.StatusMethodNotAllowed)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	p := newPage(r.URL.Query(), c.names)
	status := http.StatusOK
	switch err := c.fill(ctx, p); {
	case errors.Is(err, admin.ErrNotFound), errors.Is(err, errNoMachine):
		status, p.View, p.Problem = http.StatusNotFound, "problem", err.Error()
	case err != nil:
		status, p.View, p.Problem = http.StatusServiceUnavailable, "problem", "the store did not answer: "+err.Error()
	}
	var body bytes.Buffer
	if err := pages.ExecuteTemplate(&body, "page", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the browser has gone
}
