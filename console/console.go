// Package console is a read-only web page for whoever is on call: the consumer's
// health, the machine with its entity counts and the illegal moves attempted,
// violations over time, the entities behind each of those, and any entity's
// timeline with the command that frees it.
//
// The handler ignores the request's path, so it can be mounted anywhere. Its
// pages load nothing but themselves, and work without their one script, which
// refreshes them in place. It has no login, and shows entity keys and handlers'
// error messages: serve it on loopback, or behind the service's own authentication.
package console

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/statemachine"
)

// Config describes a console. Store and Machines are required.
type Config struct {
	Store    consumer.Store
	Machines []config.Machine
	// Health is the consumer's health check, as from metrics.Health. Every page shows
	// its answer, so it must not block.
	Health http.Handler
	// Source is the consumer's. It is only asked where the partitions end, for the lag.
	Source stream.Source
	// Flags lead the inorder command to this store, as {"-c", "/etc/shop/inorder.yaml"}
	// does. The commands that pages show have them, so they must hold no password. With
	// or without them, those commands refuse any other store.
	Flags []string
	// ShowPayloads adds the records of parked, rejected and malformed events to timelines.
	ShowPayloads bool
}

const pageTimeout = 30 * time.Second

var (
	//go:embed assets/style.css
	style string
	//go:embed assets/refresh.js
	script string
	//go:embed assets/*.html
	templates embed.FS

	pages = template.Must(template.New("").Funcs(formats).ParseFS(templates, "assets/*.html"))

	policy = "default-src 'none'; style-src " + digest(style) + "; script-src " + digest(script) +
		"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

type console struct {
	machines []*machine
	health   http.Handler
	source   stream.Source
	// flags is quoted for a shell, with a space after each.
	flags    string
	payloads bool

	readings *readings
	// Counting every entity has a lane of its own, so that nothing else waits for it.
	lanes, countingLane *semaphore.Weighted
}

type machine struct {
	*admin.Admin
	name            string
	table           *statemachine.Machine
	defers, sourced bool
}

// New checks cfg and returns the console. It does no I/O.
func New(cfg Config) (http.Handler, error) {
	if cfg.Store == nil || len(cfg.Machines) == 0 {
		return nil, errors.New("console: a Store and at least one machine are required")
	}
	if err := config.Validate(cfg.Machines); err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	c := &console{
		health: cfg.Health, source: cfg.Source, payloads: cfg.ShowPayloads,
		readings: &readings{patience: defaultPatience, byKey: map[any]*reading{}},
		lanes:    semaphore.NewWeighted(2), countingLane: semaphore.NewWeighted(1),
	}
	for _, flag := range cfg.Flags {
		c.flags += words.Shell(flag) + " "
	}
	for _, declared := range cfg.Machines {
		m := &machine{name: declared.Name, defers: declared.WithDefaults().OnIllegal == config.Defer, sourced: len(declared.Fields.Source) > 0}
		var err error
		if m.Admin, err = admin.New(cfg.Store, declared); err == nil {
			m.table, err = declared.Compile()
		}
		if err != nil {
			return nil, fmt.Errorf("console: %w", err)
		}
		c.machines = append(c.machines, m)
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
	p := c.newPage(r.URL.Query())
	status := http.StatusOK
	switch err := p.fill(ctx); {
	case errors.Is(err, admin.ErrNotFound), errors.Is(err, errNoMachine):
		status, p.View, p.Problem = http.StatusNotFound, "problem", err.Error()
	case errors.Is(err, admin.ErrInvalid):
		status, p.View, p.Problem = http.StatusBadRequest, "problem", err.Error()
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

// SetPatience sets how long pages wait for their readings. It is for tests, which
// are in another directory.
func (c *console) SetPatience(d time.Duration) { c.readings.patience = d }
