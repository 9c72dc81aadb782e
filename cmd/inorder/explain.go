package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

type explainCmd struct {
	Entity       entityKey `embed:""`
	JSON         bool      `help:"Print JSON."`
	Limit        int       `default:"100" help:"The most entries of each kind in the timeline."`
	ShowPayloads bool      `help:"Show the records of parked, rejected and malformed events."`
}

func (c *explainCmd) Run(ctx context.Context, a *app) error {
	key, err := c.Entity.key()
	if err != nil {
		return err
	} else if key == "" {
		return usagef("give the entity's key, as in `inorder explain order-9`")
	}
	m, err := a.openMachine(ctx, refuse)
	if err != nil {
		return err
	}
	x, err := m.Explain(ctx, key, admin.ExplainOptions{Limit: c.Limit, Payloads: c.ShowPayloads})
	if err != nil {
		return err
	}
	for i, r := range x.Remedies {
		x.Remedies[i].Command = strings.Replace(r.Command, "inorder ", "inorder "+a.storeFlags(), 1)
	}
	if c.JSON {
		return a.printJSON(x)
	}
	printStanding(a, &x)
	printTimeline(a, &x)
	for _, r := range x.Remedies {
		a.printf("\n%s\n  %s", printable(r.Advice), printable(r.Command))
	}
	return nil
}

func printStanding(a *app, x *admin.Explanation) {
	at := standing{State: x.State, Seq: (*int64)(x.Seq)}
	a.printf("%s", printable(strings.TrimSuffix(fmt.Sprintf("%s %s: %v", x.Machine, showKey(x.Keyed), &at), ": ")))
	a.printf("%s", printable(x.Summary))
	if w := x.Wait; w != nil {
		a.printf("%s", printable(strings.TrimSuffix(fmt.Sprintf("%s for %v: %s", w.Kind, age(w.Since), w.Cause), ": ")))
		if !w.NextAttempt.IsZero() {
			a.printf("The next attempt is at %s.", moment(w.NextAttempt))
		}
	}
}

func printTimeline(a *app, x *admin.Explanation) {
	if x.Pruned {
		a.printf("Earlier steps have been pruned.")
	}
	if len(x.Timeline) == 0 {
		return
	}
	t := a.table()
	t.row()
	t.row("TIME", "SEQ", "EVENT", "WHAT", "DETAIL")
	for _, e := range x.Timeline {
		seq := ""
		if e.Seq != nil {
			seq = fmt.Sprint(*e.Seq)
		}
		t.row(moment(e.At), seq, e.Type, e.Kind, detail(e))
	}
	t.end()
	if x.Truncated {
		a.printf("Some entries are left out; --limit shows more.")
	}
}

func detail(e admin.Entry) string {
	var parts []string
	for _, part := range []string{e.Reason, e.Detail} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 && e.To != "" {
		parts = append(parts, e.From+" -> "+e.To)
	}
	if r := e.Record; r != nil {
		parts = append(parts, fmt.Sprintf("%s/%d@%d %s", r.Topic, r.Partition, r.Offset, r.Value))
	}
	return strings.Join(parts, ": ")
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// storeFlags returns the flags that lead another command to the same store.
func (a *app) storeFlags() string {
	var flags string
	if a.Config != defaultConfig {
		flags += "-c " + words.Shell(a.Config) + " "
	}
	if secretBearing.MatchString(a.Store) {
		flags += "--store URL "
	} else if a.Store != "" {
		flags += "--store " + words.Shell(a.Store) + " "
	}
	if a.Schema != "" {
		flags += "--schema " + words.Shell(a.Schema) + " "
	}
	return flags
}
