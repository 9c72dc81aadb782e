package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

func (s *site) exec(sql string) {
	s.t.Helper()
	sql, _ = testenv.SQLFor(s.store, sql)
	_, err := s.db.ExecContext(s.t.Context(), sql)
	check(s.t, err)
}

// column returns the values of a query of the service's own table.
func (s *site) column(sql string, args ...any) (values []string) {
	s.t.Helper()
	sql, args = testenv.SQLFor(s.store, sql, args...)
	rows, err := s.db.QueryContext(s.t.Context(), sql, args...)
	check(s.t, err)
	defer func() { check(s.t, rows.Close()) }()
	for rows.Next() {
		var value string
		check(s.t, rows.Scan(&value))
		values = append(values, value)
	}
	check(s.t, rows.Err())
	return values
}

// effects lists what handlers and hooks have committed for a key, in order.
func (s *site) effects(key string) string {
	s.t.Helper()
	return strings.Join(s.column("SELECT what FROM effects WHERE key = $1 ORDER BY n", key), ", ")
}

func (s *site) wantEffects(key, want string) {
	s.t.Helper()
	equal(s.t, "the effects of "+key, want, s.effects(key))
}

func (s *site) awaitEffects(key, want string) {
	s.t.Helper()
	eventually(s.t, "the effects of "+key, want, func() string { return s.effects(key) })
}

func (s *site) admin() *admin.Admin {
	s.t.Helper()
	a, err := admin.New(s.store, s.machine)
	check(s.t, err)
	return a
}

func (s *site) status() admin.Status {
	s.t.Helper()
	status, err := s.admin().Status(s.t.Context())
	check(s.t, err)
	return status
}

// explain returns nothing for an entity that the store lacks.
func (s *site) explain(key string) admin.Explanation {
	s.t.Helper()
	story, err := s.admin().Explain(s.t.Context(), key, admin.ExplainOptions{})
	if !errors.Is(err, admin.ErrNotFound) {
		check(s.t, err)
	}
	return story
}

// standing gives an entity as "paid at 2", or "paid at 2, waiting: gap".
func (s *site) standing(key string) string {
	s.t.Helper()
	story := s.explain(key)
	text := story.State
	if story.Seq != nil {
		text += fmt.Sprintf(" at %d", *story.Seq)
	}
	if story.Wait != nil {
		text += ", waiting: " + story.Wait.Kind
	}
	return text
}

func (s *site) wantStanding(key, want string) {
	s.t.Helper()
	equal(s.t, "the entity "+key, want, s.standing(key))
}

func (s *site) awaitStanding(key, want string) {
	s.t.Helper()
	eventually(s.t, "the entity "+key, want, func() string { return s.standing(key) })
}

// history lists an entity's steps as "pay>paid" or "ship rejected".
func (s *site) history(key string) string {
	s.t.Helper()
	steps, err := s.admin().History(s.t.Context(), key, 0)
	check(s.t, err)
	lines := make([]string, len(steps))
	for i, step := range steps {
		if lines[i] = step.Type + ">" + step.To; step.Outcome != "applied" {
			lines[i] = step.Type + " " + step.Outcome
		}
	}
	return strings.Join(lines, ", ")
}

// rejections lists an entity's kept rejections as "2 pay: stale", sorted.
func (s *site) rejections(key string) string {
	s.t.Helper()
	var lines []string
	for _, entry := range s.explain(key).Timeline {
		if entry.Kind == "rejected" && entry.Seq != nil {
			lines = append(lines, fmt.Sprintf("%d %s: %s", *entry.Seq, entry.Type, entry.Reason))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

// repair requests a skip, retry or reset, and has a consumer carry it out.
func (s *site) repair(request func(*admin.Admin, context.Context, admin.Request) (admin.Receipt, error), key string) {
	s.t.Helper()
	_, err := request(s.admin(), s.t.Context(), admin.Request{Key: key})
	check(s.t, err)
	s.feed()
	equal(s.t, "repairs that were not carried out", 0, s.status().PendingRepairs)
}

func (s *site) skip(key string)  { s.t.Helper(); s.repair((*admin.Admin).Skip, key) }
func (s *site) retry(key string) { s.t.Helper(); s.repair((*admin.Admin).Retry, key) }
func (s *site) reset(key string) { s.t.Helper(); s.repair((*admin.Admin).Reset, key) }

// prune trims all that it can, which must be something.
func (s *site) prune() {
	s.t.Helper()
	pruned, err := s.admin().Prune(s.t.Context(), admin.PruneOptions{OlderThan: time.Microsecond})
	check(s.t, err)
	equal(s.t, "some history was pruned", true, pruned.History > 0)
}

// importAt imports one entity, with no number if seq is sequence.None.
func (s *site) importAt(key, state string, seq sequence.Number) {
	s.t.Helper()
	row := admin.ImportRow{Key: key, State: state}
	if seq != sequence.None {
		row.Seq = &seq
	}
	imported, err := s.admin().Import(s.t.Context(), func(yield func(admin.ImportRow, error) bool) { yield(row, nil) })
	check(s.t, err)
	equal(s.t, "entities that the import set", 1, imported.Created+imported.Updated)
}
