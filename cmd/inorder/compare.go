package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/statemachine"
)

// The most entities that a comparison lists.
const (
	listedAsText = 20
	listedAsJSON = 10_000
)

// listedSources is the most sources that it lists for one.
const listedSources = 10

// comparison is one input replayed under two configs.
type comparison struct {
	Before ending `json:"before"`
	After  ending `json:"after"`
	// Different counts the entities that end in another state, at another number
	// in any source, or with another number of events parked. Entities lists the first of them.
	Different int64        `json:"different"`
	Entities  []difference `json:"entities"`
}

type difference struct {
	Machine string `json:"machine"`
	admin.Keyed
	// Before or After is nil if that config finds no such entity.
	Before *standing `json:"before"`
	After  *standing `json:"after"`
}

type standing struct {
	State  string `json:"state"`
	Seq    *int64 `json:"seq"`
	Parked int64  `json:"parked"`
	// Sources has the first few of those that end at another number under the other config.
	Sources []admin.SourceStanding `json:"sources,omitempty"`
}

func (c *replayCmd) compare(ctx context.Context, a *app) error {
	if a.Store != "" {
		return usagef("--compare needs two throwaway stores, so it takes no --store")
	}
	before, err := c.plan(a, a.Config)
	if err != nil {
		return err
	}
	after, err := c.plan(a, c.Compare)
	if err != nil {
		return err
	}
	if len(before.file.Machines) == 1 && len(after.file.Machines) == 1 {
		// The one stands for the other, whatever it is called.
		after.machines[0].Name = before.machines[0].Name
		after.file.Machines = after.machines
	}
	if err := c.keep(ctx, a); err != nil {
		return err
	}
	for _, r := range []*replay{before, after} {
		if err := c.run(ctx, a, r); err != nil {
			return err
		}
		if _, err := store.DriverOf(r.store).Exec(ctx, "PRAGMA shrink_memory"); err != nil {
			return err
		}
	}
	result, limit := comparison{Before: before.ending(), After: after.ending(), Entities: []difference{}}, listedAsText
	if c.JSON {
		limit = listedAsJSON
	}
	if err := result.findDifferences(ctx, before.store.(*sqlitestore.Store), after.store.(*sqlitestore.Store), after.machines, limit); err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(result)
	}
	result.print(a, a.Config, c.Compare)
	return nil
}

// findDifferences takes two throwaway stores, and closes the second. A state that
// the second's machines have renamed makes no difference.
func (c *comparison) findDifferences(ctx context.Context, before, after *sqlitestore.Store, machines []config.Machine, limit int) (err error) {
	tables := map[string]*statemachine.Machine{}
	for _, m := range machines {
		if tables[m.Name], err = m.Compile(); err != nil {
			return err
		}
	}
	var path string
	if err := after.DB().QueryRow("SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path); err != nil {
		return err
	}
	if err := after.Close(); err != nil {
		return err
	}
	return store.Differences(ctx, store.DriverOf(before), path, func(found store.Difference) error {
		if m := tables[found.Machine]; m != nil {
			found.Here.State = m.CurrentState(found.Here.State)
		}
		if found.IsNone() {
			return nil
		}
		if c.Different++; len(c.Entities) == limit {
			return nil
		}
		d := difference{found.Machine, admin.Keyed{Key: admin.Text(found.Key)}, standingOf(found.Here), standingOf(found.There)}
		if d.Key.IsZero() {
			d.KeyBase64 = []byte(d.Key)
		}
		c.Entities = append(c.Entities, d)
		return nil
	})
}

func standingOf(side store.Side) *standing {
	if side.State == "" {
		return nil
	}
	s := &standing{State: side.State, Parked: side.Parked}
	if side.Seq >= 0 {
		s.Seq = new(int64(side.Seq))
	}
	for _, name := range slices.Sorted(maps.Keys(side.Sources))[:min(len(side.Sources), listedSources)] {
		at := admin.SourceStanding{Sourced: admin.Sourced{Source: admin.Text(name)}, Seq: new(side.Sources[name])}
		if at.Source.IsZero() {
			at.SourceBase64 = base64.StdEncoding.EncodeToString([]byte(name))
		}
		s.Sources = append(s.Sources, at)
	}
	return s
}

func (s *standing) String() string {
	if s == nil {
		return "absent"
	}
	text := s.State
	if s.Seq != nil {
		text += fmt.Sprintf(" at %d", *s.Seq)
	}
	for _, at := range s.Sources {
		text += fmt.Sprintf(", %s at %d", showSource(at.Sourced), *at.Seq)
	}
	if s.Parked > 0 {
		text += fmt.Sprintf(", %d parked", s.Parked)
	}
	return text
}

func (c *comparison) print(a *app, before, after string) {
	t := a.table()
	t.row("", before, after, "change")
	for i, is := range c.After.figures() {
		printChange(t, is.name, c.Before.figures()[i].n, is.n)
	}
	printChanges(t, "state ", c.Before.States, c.After.States)
	printChanges(t, "violation ", c.Before.Violations, c.After.Violations)
	t.end()
	a.printf("\n%s differently.", words.CountAs(c.Different, "entity ends", "entities end"))
	for _, d := range c.Entities {
		t.row("  "+d.Machine, showKey(d.Keyed), d.Before, "->", d.After)
	}
	t.end()
	if c.Different > int64(len(c.Entities)) {
		a.printf("  ... --json lists up to %s.", humanize.Comma(listedAsJSON))
	}
}

func printChanges(t table, prefix string, before, after map[string]int64) {
	for _, name := range slices.Sorted(maps.Keys(sum(before, after))) {
		printChange(t, prefix+name, before[name], after[name])
	}
}

func printChange(t table, name string, before, after int64) {
	change := "="
	if after > before {
		change = "+" + humanize.Comma(after-before)
	} else if after < before {
		change = humanize.Comma(after - before)
	}
	t.row(name, before, after, change)
}
