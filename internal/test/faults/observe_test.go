package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
)

// eventually polls a state that gives no signal, until it is as wanted.
func eventually[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	// The pause grows, so that on a busy machine asking does not crowd out what is awaited.
	began := time.Now()
	for deadline := began.Add(*stuck); ; time.Sleep(min(20*time.Millisecond+time.Since(began)/8, 250*time.Millisecond)) {
		got := get()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
}

// throughout checks that a state does not change for a while.
func throughout[T comparable](t *testing.T, d time.Duration, what string, want T, get func() T) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		equal(t, what, want, get())
	}
}

func equal[T comparable](t *testing.T, what string, want, got T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func receive(t *testing.T, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(*stuck):
		t.Fatalf("still waiting for %s", what)
	}
}

func (w *world) exec(sql string, args ...any) {
	w.t.Helper()
	if w.mysql != nil {
		w.mysql.exec(sql, args...)
		return
	}
	_, err := w.db.Exec(w.t.Context(), sql, args...)
	check(w.t, err)
}

// hold runs sql in a transaction that stays open until release rolls it back.
func (w *world) hold(sql string) (release func()) {
	w.t.Helper()
	tx, err := w.db.Begin(w.t.Context())
	check(w.t, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	w.t.Cleanup(release)
	_, err = tx.Exec(w.t.Context(), sql)
	check(w.t, err)
	return release
}

// value returns a query's one value as text, or its error.
func (w *world) value(sql string, args ...any) (text string) {
	if w.mysql != nil {
		return w.mysql.value(sql, args...)
	}
	if err := w.db.QueryRow(w.t.Context(), "SELECT coalesce(("+sql+")::text, '')", args...).Scan(&text); err != nil {
		return err.Error()
	}
	return text
}

func (w *world) await(want any, sql string, args ...any) {
	w.t.Helper()
	eventually(w.t, sql, fmt.Sprint(want), func() string { return w.value(sql, args...) })
}

func (w *world) want(want any, sql string, args ...any) {
	w.t.Helper()
	equal(w.t, sql, fmt.Sprint(want), w.value(sql, args...))
}

const (
	effectsOf  = "SELECT string_agg(seq::text, ' ' ORDER BY id) FROM effects WHERE key = $1"
	waitOf     = "SELECT kind FROM inorder_waits WHERE key = convert_to($1, 'UTF8')"
	rejectedOf = "SELECT string_agg(seq || ' ' || reason, ', ') FROM inorder_rejected WHERE key = convert_to($1, 'UTF8')"
)

// history returns the numbers that each entity has applied, in order.
func (w *world) history() map[string][]string {
	w.t.Helper()
	history, err := testenv.History(w.t.Context(), w.store(), w.machine.Name)
	check(w.t, err)
	applied := map[string][]string{}
	for key, steps := range history {
		for _, step := range steps {
			if step.Outcome == "applied" {
				applied[key] = append(applied[key], fmt.Sprint(step.Seq))
			}
		}
	}
	return applied
}

func (w *world) historyOf(key string) string { return strings.Join(w.history()[key], " ") }

// applied waits until an entity's handlers have committed exactly these numbers
// in this order, and checks that its history agrees.
func (w *world) applied(key, numbers string) {
	w.t.Helper()
	w.await(numbers, effectsOf, key)
	equal(w.t, "the history of "+key, numbers, w.historyOf(key))
}

// landed waits until each event has committed, once.
func (w *world) landed(events ...string) {
	w.t.Helper()
	w.await(fmt.Sprint(len(events), len(events)),
		"SELECT count(*) || ' ' || count(DISTINCT (key, seq)) FROM effects WHERE key || seq = ANY ($1)", events)
	steps := 0
	for key, numbers := range w.history() {
		for _, n := range numbers {
			if slices.Contains(events, key+n) {
				steps++
			}
		}
	}
	equal(w.t, "steps in history", len(events), steps)
}

// unharmed is landed for events whose handlers must also have run only once.
func (w *world) unharmed(events ...string) {
	w.t.Helper()
	w.landed(events...)
	for _, name := range events {
		equal(w.t, "runs of the handler of "+name, 1, w.ran(name))
	}
}

func (w *world) ran(name string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.runs[name]
}

// parked waits until an entity's first event waits in the store for a cause that
// has the given text, and checks that nothing of it has landed.
func (w *world) parked(key, kind, cause string) {
	w.t.Helper()
	w.await(kind, waitOf, key)
	w.await(cause, "SELECT CASE WHEN strpos(cause, $2) > 0 THEN $2 ELSE cause END FROM inorder_waits WHERE key = convert_to($1, 'UTF8')", key, cause)
	w.want("", effectsOf, key)
	equal(w.t, "the history of "+key, "", w.historyOf(key))
}
