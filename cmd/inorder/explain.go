package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

type explainCmd struct {
	Entity       entityKey `embed:""`
	JSON         bool      `help:"Print JSON."`
	Limit        int       `default:"100" help:"The most entries of each kind in the timeline, and the most sources and waits."`
	ShowPayloads bool      `help:"Show the records of parked, rejected and malformed events, and the entity's data."`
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
		x.Remedies[i].Advice = a.withFlags(m, r.Advice)
	}
	x.Summary = a.withFlags(m, x.Summary)
	lag := lagBehind(ctx, a, m, x.Deadlines)
	if c.JSON {
		return a.printJSON(struct {
			admin.Explanation
			Lag *admin.Lag `json:"lag,omitempty"`
		}{x, lag})
	}
	printStanding(a, &x)
	printDeadlines(a, x.Deadlines, lag)
	printSources(a, &x)
	printTimeline(a, &x)
	for _, r := range x.Remedies {
		a.printf("\n%s\n  %s", printable(r.Advice), printable(r.Command))
	}
	return nil
}

// lagBehind asks Kafka only if a deadline waits for the group. It returns nil if the lag is not known.
func lagBehind(ctx context.Context, a *app, m storedMachine, deadlines []admin.Deadline) *admin.Lag {
	if m.kafka.Group == "" || len(m.kafka.Brokers) == 0 ||
		!slices.ContainsFunc(deadlines, func(d admin.Deadline) bool { return d.Status == admin.DeadlineLagging }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var lag admin.Lag
	source, err := kafkaio.NewSource(m.kafka)
	if err == nil {
		lag, err = m.Lag(ctx, source)
	}
	if err != nil {
		a.notef("The lag is not known: %s", printable(err.Error()))
		return nil
	}
	return &lag
}

func printStanding(a *app, x *admin.Explanation) {
	at := standing{State: x.State, Seq: (*int64)(x.Seq)}
	a.printf("%s", printable(strings.TrimSuffix(fmt.Sprintf("%s %s: %v", x.Machine, showKey(x.Keyed), &at), ": ")))
	a.printf("%s", printable(x.Summary))
	if w := x.Wait; w != nil {
		a.printf("%s", printable(strings.TrimSuffix(fmt.Sprintf("%s for %v: %s", w.Kind, age(w.Since), ofSource(w.Sourced, w.Cause)), ": ")))
		if !w.NextAttempt.IsZero() {
			a.printf("The next attempt is at %s.", moment(w.NextAttempt))
		}
	}
	if x.Data != "" {
		a.printf("It carries %s of data: %s", words.Count(x.DataBytes, "byte"), printable(string(x.Data)))
	} else if x.DataBytes > 0 {
		a.printf("It carries %s of data.", words.Count(x.DataBytes, "byte"))
	}
}

func printDeadlines(a *app, deadlines []admin.Deadline, lag *admin.Lag) {
	for _, d := range deadlines {
		when := fmt.Sprintf("was due at %s, %v ago", moment(d.DueAt), age(d.DueAt))
		if left := time.Until(d.DueAt); left > 0 {
			when = fmt.Sprintf("is due at %s, in %v", moment(d.DueAt), left.Round(time.Second))
		}
		a.printf("%s", printable(fmt.Sprintf("The deadline %q %s. It is %s: %s.", d.Event, when, d.Status, d.Detail)))
	}
	if lag != nil {
		a.printf("The group is %s behind.", words.Count(lag.Records, "record"))
	}
}

// printSources leaves out a lone wait, which has had its line.
func printSources(a *app, x *admin.Explanation) {
	t := a.table()
	if len(x.Sources) > 0 {
		t.row()
		t.row("SOURCE", "AT")
		for _, s := range x.Sources {
			t.row(showSource(s.Sourced), cmp.Or(showSeq(s.Seq), "-"))
		}
		t.end()
		printRest(a, x.SourceCount-int64(len(x.Sources)), "more source")
	}
	if x.WaitCount > 1 {
		t.row()
		t.row("WAIT", "FOR", "PARKED", "CAUSE")
		for _, w := range x.Waits {
			t.row(w.Kind, age(w.Since), w.Parked, ofSource(w.Sourced, w.Cause))
		}
		t.end()
		printRest(a, x.WaitCount-int64(len(x.Waits)), "more wait")
	}
}

func printRest(a *app, n int64, noun string) {
	if n > 0 {
		a.printf("... and %s; --limit shows more.", words.Count(n, noun))
	}
}

func showSeq(n *sequence.Number) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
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
	sourced := slices.ContainsFunc(x.Timeline, func(e admin.Entry) bool { return e.Source != "" })
	row := func(cells ...any) {
		if !sourced {
			cells = slices.Delete(cells, 1, 2)
		}
		t.row(cells...)
	}
	row("TIME", "SOURCE", "SEQ", "EVENT", "WHAT", "DETAIL")
	for _, e := range x.Timeline {
		if e.Deadline {
			e.Type += " (deadline)"
		}
		row(moment(e.At), showSource(e.Sourced), showSeq(e.Seq), e.Type, e.Kind, detail(e))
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
