// Package consumertest runs handlers and hooks through the real pipeline, with
// no broker and no waiting.
//
// Each call that feeds a [Harness] returns once everything due is committed, so
// a test reads top to bottom:
//
//	h := consumertest.Load(t, "inorder.yaml")
//	h.Handle("order", "pay", pay)
//	h.Send(consumertest.Events("order-1", "create", "pay")...)
//	if got := h.State("order-1"); got != "paid" {
//		t.Errorf("the order is %s", got)
//	}
//
// Time stands still until [Harness.Advance] moves it. [Scramble] delays, repeats
// and drops events by a seed. Any failure of the harness itself ends the test.
package consumertest

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/store"
)

// patience ends a run that cannot finish, as when a handler blocks.
const patience = 30 * time.Second

// Harness is a consumer whose source and clock belong to a test. Register
// handlers and hooks on it as on any consumer, but do not call Run.
//
// Its methods are about the first machine; see [Harness.For]. Call them from the
// test's goroutine only.
type Harness struct {
	*consumer.Consumer
	*world
	machine config.Machine
}

// world is what the views of one harness share.
type world struct {
	tb       testing.TB
	store    consumer.Store
	machines []config.Machine
	// declared are the machines as they were given, some perhaps with no topic.
	declared config.File
	source   feed.Source
	registry registry
	offset   stream.Offset
	micros   atomic.Int64
}

// Load is [New] for the machines in a file. Its store, brokers and registry are
// not used; see [Harness.UseRegistry].
func Load(tb testing.TB, path string) *Harness {
	tb.Helper()
	return LoadOn(tb, path, nil)
}

// LoadOn is [Load] on an empty store of the kind that the handlers will run on, as
// they need if they use InTx or one database's SQL. Packages pgtest and mysqltest
// make such stores.
func LoadOn(tb testing.TB, path string, s consumer.Store) *Harness {
	tb.Helper()
	file, err := config.LoadMachines(path)
	if err != nil {
		tb.Fatal(err)
	}
	return New(tb, consumer.Config{Machines: file.Machines, Store: s})
}

// New returns a harness that lasts as long as the test. Of cfg only Machines is
// required, and they need no topics; Source and Now must be nil.
//
// Store defaults to SQLite in memory, and Logger to the test's output.
// Concurrency defaults to 1, so that handlers can share a test's variables.
func New(tb testing.TB, cfg consumer.Config) *Harness {
	tb.Helper()
	if cfg.Source != nil || cfg.Now != nil {
		tb.Fatal("consumertest: the harness supplies Source and Now")
	}
	w := &world{tb: tb, store: cfg.Store, registry: registry{cfg.Registry}, declared: config.File{Machines: slices.Clone(cfg.Machines)}}
	w.micros.Store(time.Now().UnixMicro())
	for _, m := range cfg.Machines {
		if len(m.Topics) == 0 {
			m.Topics = []string{"consumertest-" + strconv.Itoa(len(w.machines))}
		}
		w.machines = append(w.machines, m)
	}
	if w.store == nil {
		s, err := sqlitestore.Open(tb.Context(), sqlitestore.Memory)
		w.check(err)
		tb.Cleanup(func() { w.check(s.Close()) })
		w.store = s
	}
	cfg.Machines, cfg.Store, cfg.Source, cfg.Now = w.machines, w.store, &w.source, w.Now
	cfg.Registry = &w.registry
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.NewTextHandler(tb.Output(), nil)))
	cfg.Concurrency = cmp.Or(cfg.Concurrency, 1)
	c, err := consumer.New(cfg)
	w.check(err)
	return &Harness{Consumer: c, world: w, machine: w.machines[0]}
}

// For returns a view of the same harness whose methods are about another machine.
func (h *Harness) For(machine string) *Harness {
	h.tb.Helper()
	m, err := (&config.File{Machines: h.machines}).Machine(machine)
	h.check(err)
	return &Harness{Consumer: h.Consumer, world: h.world, machine: m}
}

// Now is the harness's clock. It starts at the real time, and handlers may read it.
func (w *world) Now() time.Time { return time.UnixMicro(w.micros.Load()) }

// Advance moves the clock by d, stopping at each retry, gap timeout and deadline
// on the way to carry it out.
func (h *Harness) Advance(d time.Duration) {
	h.tb.Helper()
	if d < 0 {
		h.tb.Fatalf("consumertest: the clock cannot go back (%v)", d)
	}
	end := h.Now().Add(d).UnixMicro()
	for reached := false; !reached; reached = h.micros.Load() == end {
		next, err := store.NextWake(h.tb.Context(), h.driver(), h.micros.Load(), end)
		h.check(err)
		h.micros.Store(min(next, end))
		h.Settle()
	}
}

// Settle does whatever is due now, such as a repair requested through
// [Harness.Admin].
func (h *Harness) Settle() {
	h.tb.Helper()
	h.run(nil)
}

func (h *Harness) run(records []stream.Record) {
	h.tb.Helper()
	h.source.Topic = h.machine.Topics[0]
	h.source.Next = func() (r stream.Record, err error) {
		if len(records) == 0 {
			return r, io.EOF
		}
		r, records = records[0], records[1:]
		return r, nil
	}
	ctx, cancel := context.WithTimeout(h.tb.Context(), patience)
	defer cancel()
	if err := h.Run(ctx); ctx.Err() == nil {
		h.check(err)
	} else {
		h.tb.Fatalf("consumertest: the consumer did not finish within %v; does a handler block, or a hook keep failing?", patience)
	}
}

// Admin returns the machine's operator interface, for repairs and imports.
func (h *Harness) Admin() *admin.Admin {
	h.tb.Helper()
	a, err := admin.New(h.store, h.asDeclared())
	h.check(err)
	return a
}

// SQLite returns the store, for code that takes one. It ends the test if the
// harness was given another kind.
func (h *Harness) SQLite() *sqlitestore.Store {
	h.tb.Helper()
	s, ok := h.store.(*sqlitestore.Store)
	if !ok {
		h.tb.Fatalf("consumertest: the store is a %T", h.store)
	}
	return s
}

func (w *world) driver() store.Driver { return store.DriverOf(w.store) }

func (w *world) check(err error) {
	w.tb.Helper()
	if err != nil {
		w.tb.Fatalf("consumertest: %v", err)
	}
}

func (h *Harness) asDeclared() config.Machine {
	h.tb.Helper()
	m, err := h.declared.Machine(h.machine.Name)
	h.check(err)
	return m
}
